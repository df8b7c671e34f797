# Finds three parts of the CUDA Toolkit, each by itself: a toolkit may be installed in part.
# Nothing is linked against it. For each part that is absent, its variable is false.
#
#   UCTRACE_CUDA_INCLUDE   the folder of cuda.h; link uctrace_cuda_header to include it
#   UCTRACE_NVML_INCLUDE   the folder of nvml.h; link uctrace_nvml_header
#   UCTRACE_NVCC           the compiler
option(UCTRACE_CUDA "Support NVIDIA GPUs, as far as the CUDA Toolkit's headers are found" ON)

set(named_roots ${CUDAToolkit_ROOT} $ENV{CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH})
cmake_path(SET downloaded NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../build/stacks/cuda)
set(usual_roots /usr/local/cuda /opt/cuda)

# A part that has gone, or that came from another root than is named now, is looked for again.
foreach(variable UCTRACE_CUDA_INCLUDE UCTRACE_NVML_INCLUDE UCTRACE_NVCC)
  if(NOT UCTRACE_CUDA OR NOT EXISTS "${${variable}}" OR
     (DEFINED UCTRACE_CUDA_ROOTS AND NOT UCTRACE_CUDA_ROOTS STREQUAL "${named_roots}"))
    unset(${variable} CACHE)
  endif()
endforeach()
set(UCTRACE_CUDA_ROOTS "${named_roots}" CACHE INTERNAL "")

if(UCTRACE_CUDA)
  find_program(UCTRACE_NVCC nvcc HINTS ${named_roots} PATHS ${usual_roots} PATH_SUFFIXES bin)
  if(UCTRACE_NVCC)
    file(REAL_PATH ${UCTRACE_NVCC} nvcc)
    cmake_path(SET beside_nvcc NORMALIZE ${nvcc}/../..)
  endif()
  set(places HINTS ${named_roots} ${beside_nvcc} PATHS ${usual_roots} ${downloaded}
             PATH_SUFFIXES include targets/x86_64-linux/include targets/sbsa-linux/include)
  find_path(UCTRACE_CUDA_INCLUDE cuda.h ${places})
  find_path(UCTRACE_NVML_INCLUDE nvml.h ${places})
  set(remedy "Install the CUDA Toolkit, or name its folder with -DCUDAToolkit_ROOT=DIR.")
else()
  set(remedy "UCTRACE_CUDA is off.")
endif()

function(uctrace_header_target target folder header loss)
  if(folder)
    add_library(${target} INTERFACE IMPORTED)
    target_include_directories(${target} INTERFACE ${folder})
    message(STATUS "Using ${header} of ${folder}")
  else()
    # The scripts hide all that is less than a warning.
    execute_process(COMMAND ${CMAKE_COMMAND} -E echo
                            "Left out, without ${header}: ${loss}. ${remedy}")
  endif()
endfunction()

uctrace_header_target(uctrace_cuda_header "${UCTRACE_CUDA_INCLUDE}" cuda.h
                      "which GPU and kind of memory each message used")
uctrace_header_target(uctrace_nvml_header "${UCTRACE_NVML_INCLUDE}" nvml.h
                      "the state and Xid errors of GPUs in dumps")
if(NOT UCTRACE_NVCC)
  message(STATUS "Left out, without nvcc: the CUDA program of scripts/check-gpu. ${remedy}")
endif()
