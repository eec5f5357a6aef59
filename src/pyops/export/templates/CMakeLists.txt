cmake_minimum_required(VERSION 3.24)

# Build for this machine's GPU. With none, build for the oldest that the kernels support.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR AND NOT DEFINED ENV{CUDAARCHS})
  execute_process(COMMAND nvidia-smi -L RESULT_VARIABLE gpu_status OUTPUT_QUIET ERROR_QUIET)
  set(architecture 75)
  if(gpu_status EQUAL 0)
    set(architecture native)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${architecture} CACHE STRING "The GPUs to build for: 75 or later")
endif()
project(@NAME@ LANGUAGES CUDA)

add_library(stride_by_stride_@RELEASED@ INTERFACE)
add_library(stride_by_stride::@RELEASED@ ALIAS stride_by_stride_@RELEASED@)
target_include_directories(stride_by_stride_@RELEASED@ INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_features(stride_by_stride_@RELEASED@ INTERFACE cuda_std_17)

if(PROJECT_IS_TOP_LEVEL)
  add_executable(example example.cu)
  target_link_libraries(example PRIVATE stride_by_stride::@RELEASED@)
endif()
