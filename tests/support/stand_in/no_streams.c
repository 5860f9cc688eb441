/* Autograd is to ask the stand-in "cuda" for no streams: at::accelerator::isAccelerator. */
_Bool _ZN2at11accelerator13isAcceleratorEN3c1010DeviceTypeE(signed char type) { return type == 20; }
