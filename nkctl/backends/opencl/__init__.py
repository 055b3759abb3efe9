"""The OpenCL back end: detection through the ICD loader, and a runtime on pyopencl."""
