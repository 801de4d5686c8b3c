// Gathers scattered elements of `width` bytes, so that one transfer brings them all to the host.
extern "C" __global__ void take(
    const char* source, const long long* index, char* taken, long long count, long long width) {
  long long at = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (at < count) {
    for (int byte = 0; byte < width; byte++) taken[at * width + byte] = source[index[at] * width + byte];
  }
}
