# Only UCX's headers are used. The agent must load into programs that have neither UCX nor MPI.
find_path(UCX_INCLUDE_DIR uct/api/uct.h REQUIRED)

# Fortran's symbols are in lower case, which the preprocessor cannot make.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS layers/mpi/calls.def)
file(STRINGS layers/mpi/calls.def calls REGEX "^MPI_(CALL|COUNTED)\\(")
foreach(call ${calls})
  string(REGEX MATCH "^MPI_([A-Z]+)\\(([A-Za-z_]+)" call "${call}")
  string(TOLOWER ${CMAKE_MATCH_2} lower)
  string(APPEND fortran_calls "FORTRAN_${CMAKE_MATCH_1}(${CMAKE_MATCH_2}, ${lower})\n")
endforeach()
file(CONFIGURE OUTPUT fortran_calls.def CONTENT "${fortran_calls}")

add_library(uctrace SHARED
  ops.cc layers/hooks.cc
  runtime/absent_symbols.cc runtime/daemon_link.cc runtime/modules.cc runtime/process_facts.cc
  runtime/recording.cc runtime/sanitizer.cc runtime/settings.cc runtime/symbols.cc
  runtime/thread_start.cc runtime/tracing.cc
  record/call.cc record/call_stacks.cc record/failures.cc record/thread.cc record/windows.cc
  layers/application/annotator.cc layers/application/entries.cc layers/application/guard.cc
  layers/application/labels.cc layers/application/marks.cc layers/application/objects.cc
  layers/application/sites.cc
  layers/cuda/gpus.cc layers/cuda/memory.cc
  layers/mpi/callers.cc layers/mpi/channels.cc layers/mpi/collectives.cc layers/mpi/comms.cc
  layers/mpi/epochs.cc layers/mpi/errors.cc layers/mpi/fortran.cc
  layers/mpi/gpu_buffers.cc layers/mpi/handles.cc layers/mpi/library.cc layers/mpi/lifecycle.cc
  layers/mpi/members.cc layers/mpi/point_to_point.cc layers/mpi/polls.cc layers/mpi/requests.cc
  layers/mpi/retries.cc layers/mpi/signatures.cc layers/mpi/starts.cc layers/mpi/waits.cc
  layers/mpi/world.cc layers/mpi/wrappers.cc
  layers/process/alternate_stack.cc layers/process/copies.cc layers/process/exceptions.cc
  layers/process/exits.cc layers/process/note.cc layers/process/output.cc layers/process/python.cc
  layers/process/signals.cc
  layers/ucp/completions.cc layers/ucp/lifecycle.cc layers/ucp/memory.cc layers/ucp/messages.cc
  layers/ucp/operation.cc layers/ucp/pending.cc layers/ucp/ucx_library.cc
  layers/uct/completion_proxy.cc layers/uct/endpoint.cc layers/uct/gpu_buffers.cc
  layers/uct/interface.cc layers/uct/operations.cc layers/uct/transfer.cc)
if(UCTRACE_CUDA_INCLUDE)
  target_sources(uctrace PRIVATE layers/cuda/driver.cc)
  target_link_libraries(uctrace PRIVATE uctrace_cuda_header)
else()
  target_sources(uctrace PRIVATE layers/cuda/no_driver.cc)
endif()
# The wrappers of libc's functions each need their own view of its headers, and a test swaps the driver.
file(GLOB apart layers/process/*.cc layers/cuda/*driver.cc layers/mpi/wrappers.cc)
set_source_files_properties(${apart} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(uctrace PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(uctrace SYSTEM PRIVATE ${UCX_INCLUDE_DIR})
# Gathering a record's fields in vector registers costs more than storing them one by one.
target_compile_options(uctrace PRIVATE -fno-plt -fno-semantic-interposition -fno-tree-slp-vectorize)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # Pushing arguments would cost each wrapper a frame pointer.
  set_source_files_properties(layers/mpi/wrappers.cc PROPERTIES COMPILE_OPTIONS -maccumulate-outgoing-args)
endif()
set_target_properties(uctrace PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
                                         LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(uctrace PRIVATE uctrace_writer ${CMAKE_DL_LIBS})
# libgcc_s stays shared: with a private copy, an exception that the application's error handler
# throws through a wrapper would abort the process.
target_link_options(
  uctrace PRIVATE -static-libstdc++ -shared-libgcc
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LINKER:--no-undefined,--as-needed,--gc-sections,--build-id,--hash-style=both,-z,nodelete)

if(UCTRACE_AGENT_SYSROOT)
  target_compile_options(uctrace PRIVATE --sysroot=${UCTRACE_AGENT_SYSROOT})
  target_compile_options(uctrace_writer PRIVATE --sysroot=${UCTRACE_AGENT_SYSROOT})
  target_link_options(uctrace PRIVATE --sysroot=${UCTRACE_AGENT_SYSROOT} -pthread)
  # conda-forge's GCC adds its own folder, and with it a libgcc_s that is not the application's.
  add_custom_command(TARGET uctrace POST_BUILD VERBATIM
                     COMMAND ${UCTRACE_CONDA}/bin/patchelf --remove-rpath $<TARGET_FILE:uctrace>)
endif()
