import sys

# Each tool logs its arguments. The xclbin is the design's files, for our pyxrt to emulate.
CLANG = """\
#!/bin/sh
[ "$1" = --version ] && { echo "made-up clang"; exit; }
echo "clang++ $*" >> {root}/log
cp "$1" kernel.o
"""
AIECC = """\
#!/bin/sh
[ "$1" = --version ] && { cat {root}/version; exit; }
[ "$1" = --help ] && { echo --get; [ "$FAKE_AIECC" = 1.4.0 ] && echo --no-xchesscc; exit 0; }
echo "aiecc $*" >> {root}/log
case "$FAKE_AIECC $*" in
  1.4.0*"--no-xchesscc --no-xbridge"*) ;;
  1.4.0*) echo "xchesscc: not found" >&2; exit 1;;
  *--no-x*) echo "unknown argument" >&2; exit 1;;
esac
[ "$FAKE_AIECC" = silent ] && exit
[ "$FAKE_AIECC" = fail ] && { seq -f 'note %g' 100; echo "error: program memory overflows" >&2; exit 1; }
test -s design.mlir && tar cf final.xclbin design.py kernel.o && printf 0123456789ab > insts.bin
"""
PYTHON = f'#!/bin/sh\nPYTHONPATH={{root}} exec {sys.executable} "$@"\n'
CONFIG = """\
def peano_install_dir(): return "{root}/peano"
def peano_cxx_path(): return "{root}/peano/clang++"
def cxx_header_path(): return "{root}/include"
def aiecc_path(): return "{root}/aiecc"
"""
IRON = """\
class Anything:
    def __init__(self, *args, **options): pass
    def prod(self, **options): return self
    def split(self, offsets, **options): return [self] * len(offsets)
    cons, join = prod, split
Kernel = ObjectFifo = Runtime = TaskGroup = Worker = Tile = TensorAccessPattern = Anything
class Program:
    def __init__(self, device, runtime, workers): self.device = device
    def resolve_program(self): return "aie.device(%s)" % self.device
def NPU1(): return "npu1"
def NPU2(): return "npu2"
"""


def install_toolchain(root):
    """Gives the Python that has it."""
    files = {"python": PYTHON, "aiecc": AIECC, "peano/clang++": CLANG, "version": "made-up aiecc 1"}
    files |= {"aie/utils/config.py": CONFIG, "log": ""}
    files |= {f"aie/{name}.py": IRON for name in ("iron/__init__", "iron/device", "helpers/taplib")}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text.replace("{root}", str(root)))
        (root / name).chmod(0o755)
    return root / "python"


def plug_in(root, number, driver="amdxdna", device="0x1502", revision="0x00"):
    """Adds an accelerator under root/class and root/dev, and gives its PCI address."""
    pci, listed = root / f"0000:c{number}:00.1", root / "class" / f"accel{number}"
    for folder in (pci, listed, root / "drivers" / driver, root / "dev"):
        folder.mkdir(parents=True, exist_ok=True)
    facts = {"vendor": "0x1022", "device": device, "revision": revision, "fw_version": "1.5.2"}
    for name, text in facts.items():
        (pci / name).write_text(text + "\n")
    (pci / "driver").symlink_to(root / "drivers" / driver)
    (listed / "device").symlink_to(pci)
    (root / "dev" / listed.name).touch()
    return pci.name
