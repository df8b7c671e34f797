if(NOT UCTRACE_CUDA_INCLUDE)
  return()
endif()

add_library(cuda_double SHARED doubles/cuda_devices.c doubles/cuda_mappings.c doubles/cuda_memory.c
                               doubles/cuda_streams.c)
target_link_libraries(cuda_double PUBLIC uctrace_cuda_header PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(cuda_double PRIVATE -O0 -Wno-unused-parameter)
target_link_options(cuda_double PRIVATE LINKER:-Bsymbolic)
set_target_properties(cuda_double PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/doubles)

add_library(device_mapping OBJECT programs/device_mapping.c)
target_link_libraries(device_mapping PRIVATE uctrace_cuda_header)
set_target_properties(device_mapping PROPERTIES POSITION_INDEPENDENT_CODE ON)
add_library(device_double MODULE programs/device_double.c)
target_link_libraries(device_double PRIVATE device_mapping cuda_double)
set_target_properties(device_double PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

if(UCTRACE_NVCC)
  # The double only lends the driver's names to the linker: no path to it is kept.
  add_custom_command(
    OUTPUT libdevice_cuda.so
    COMMAND ${UCTRACE_NVCC} --shared -Xcompiler -fPIC -Wno-deprecated-gpu-targets
            -I${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/programs/device_cuda.cu
            $<TARGET_OBJECTS:device_mapping> -L$<TARGET_FILE_DIR:cuda_double> -lcuda
            -o libdevice_cuda.so
    DEPENDS programs/device_cuda.cu programs/device.h device_mapping
            $<TARGET_OBJECTS:device_mapping> cuda_double
    COMMENT "Building the CUDA program of scripts/check-gpu"
    VERBATIM)
  add_custom_target(device_cuda ALL DEPENDS libdevice_cuda.so)
endif()

# A toolkit may lack nvml.h, and the CUDA program is compiled all the same.
if(NOT UCTRACE_NVML_INCLUDE)
  return()
endif()

add_library(nvml_double SHARED doubles/nvml.c)
target_link_libraries(nvml_double PRIVATE uctrace_nvml_header)
set_target_properties(nvml_double PROPERTIES
  OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/doubles)

add_executable(list_gpus programs/list_gpus.c)
target_link_libraries(list_gpus PRIVATE ${CMAKE_DL_LIBS})

# The agent as a build without cuda.h makes it.
add_library(agent_without_cuda MODULE ${PROJECT_SOURCE_DIR}/agent/layers/cuda/no_driver.cc
                                      "$<FILTER:$<TARGET_OBJECTS:uctrace>,EXCLUDE,/driver.cc>")
target_link_libraries(agent_without_cuda PRIVATE uctrace_writer ${CMAKE_DL_LIBS})
target_link_options(agent_without_cuda PRIVATE $<TARGET_PROPERTY:uctrace,LINK_OPTIONS>)
set_target_properties(agent_without_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                                                    ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(agent_without_cuda uctrace)

# What a build without nvml.h has instead must keep compiling.
add_library(daemon_without_nvml OBJECT ${PROJECT_SOURCE_DIR}/daemon/gpu/no_driver.cc)
target_compile_options(daemon_without_nvml PRIVATE -O0)

# The tests compile gpu_job.c themselves, for the MPI that they find.
uctrace_test(gpu_test SOURCES ../agent/stacks.cc rig.cc driver_test.cc traffic_test.cc
             LIBRARIES uctrace_test_support)
target_compile_definitions(
  gpu_test PRIVATE UCTRACE_PROGRAMS="${CMAKE_CURRENT_SOURCE_DIR}/programs"
                   UCTRACE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                   UCTRACE_STACKS="${PROJECT_BINARY_DIR}/stacks"
                   UCTRACE_DOUBLES="$<TARGET_FILE_DIR:cuda_double>"
                   UCTRACE_AGENT_WITHOUT_CUDA="$<TARGET_FILE:agent_without_cuda>"
                   UCTRACE_DEVICE_DOUBLE="$<TARGET_FILE:device_double>")
add_dependencies(gpu_test uctrace uctraced uctrace-ctl device_double nvml_double list_gpus
                 agent_without_cuda)

target_sources(gpu_test PRIVATE findings_test.cc state_test.cc)
target_link_libraries(gpu_test PRIVATE uctrace_daemon_fixture)

if(TARGET uctrace_browser)
  target_link_libraries(gpu_test PRIVATE uctrace_browser)
  set_property(SOURCE traffic_test.cc PROPERTY COMPILE_DEFINITIONS UCTRACE_BROWSER)
endif()
