"""One module for each kind of device. Vendor packages load only inside their driver."""
