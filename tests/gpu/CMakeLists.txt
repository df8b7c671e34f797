if(NOT UCTRACE_CUDA_INCLUDE OR NOT UCTRACE_NVML_INCLUDE)
  return()
endif()

add_library(nvml_double SHARED doubles/nvml.c)
target_link_libraries(nvml_double PRIVATE uctrace_nvml_header)
set_target_properties(nvml_double PROPERTIES
  OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/doubles)
