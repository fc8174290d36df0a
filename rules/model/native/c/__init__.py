"""C, C++, CUDA and HIP, read as far as their messages and exit statuses go."""
