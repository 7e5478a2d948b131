name: rocket
kernels: 2000
