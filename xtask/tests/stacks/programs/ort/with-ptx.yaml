  # Added to init's variants. The newest onnxruntime has no PTX, so the simulator cannot compute with it.
  with-ptx:
    toolkit: "12.9"
    archs: [120]
    packages: [onnxruntime-cpp 1.22.*, libcublas, libcufft, libcudnn]
    libraries: [libonnxruntime.so]
    min-driver: 570
    cargo: { features: [cuda, load-dynamic] }
