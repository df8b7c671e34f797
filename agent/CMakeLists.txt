# Only UCX's headers are used. The agent must load into programs that have neither UCX nor MPI.
find_path(UCX_INCLUDE_DIR uct/api/uct.h REQUIRED)

# Fortran's symbols are in lower case, which the preprocessor cannot make.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS mpi/calls.def)
file(STRINGS mpi/calls.def calls REGEX "^MPI_(CALL|COUNTED)\\(")
foreach(call ${calls})
  string(REGEX MATCH "^MPI_([A-Z]+)\\(([A-Za-z_]+)" call "${call}")
  string(TOLOWER ${CMAKE_MATCH_2} lower)
  string(APPEND fortran_calls "FORTRAN_${CMAKE_MATCH_1}(${CMAKE_MATCH_2}, ${lower})\n")
endforeach()
file(CONFIGURE OUTPUT fortran_calls.def CONTENT "${fortran_calls}")

add_library(
  uctrace SHARED
  application/annotator.cc
  application/entries.cc
  application/guard.cc
  application/labels.cc
  application/marks.cc
  application/objects.cc
  application/sites.cc
  core/absent_symbols.cc
  core/call.cc
  core/call_stacks.cc
  core/daemon_link.cc
  core/failures.cc
  core/modules.cc
  core/ops.cc
  core/process_facts.cc
  core/recording.cc
  core/sanitizer.cc
  core/settings.cc
  core/shortcut.cc
  core/symbols.cc
  core/thread.cc
  core/thread_start.cc
  core/tracing.cc
  core/ucx_library.cc
  cuda/gpus.cc
  cuda/place.cc
  mpi/callers.cc
  mpi/channels.cc
  mpi/collectives.cc
  mpi/comms.cc
  mpi/completion.cc
  mpi/epochs.cc
  mpi/errors.cc
  mpi/fortran.cc
  mpi/gpu_buffers.cc
  mpi/handles.cc
  mpi/library.cc
  mpi/lifecycle.cc
  mpi/members.cc
  mpi/point_to_point.cc
  mpi/polls.cc
  mpi/requests.cc
  mpi/retries.cc
  mpi/shortcuts.cc
  mpi/world.cc
  mpi/wrappers.cc
  process/alternate_stack.cc
  process/copies.cc
  process/exceptions.cc
  process/exits.cc
  process/note.cc
  process/output.cc
  process/python.cc
  process/signals.cc
  ucp/completions.cc
  ucp/lifecycle.cc
  ucp/memory.cc
  ucp/messages.cc
  ucp/operation.cc
  ucp/pending.cc
  uct/completion_proxy.cc
  uct/endpoint.cc
  uct/gpu_buffers.cc
  uct/interface.cc
  uct/operations.cc
  uct/transfer.cc)
if(UCTRACE_CUDA_INCLUDE)
  target_sources(uctrace PRIVATE cuda/driver.cc)
  target_link_libraries(uctrace PRIVATE uctrace_cuda_header)
else()
  target_sources(uctrace PRIVATE cuda/no_driver.cc)
endif()
target_include_directories(uctrace PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(uctrace SYSTEM PRIVATE ${UCX_INCLUDE_DIR})
target_compile_options(uctrace PRIVATE -fno-plt -fno-semantic-interposition)
set_target_properties(uctrace PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
                                         LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(uctrace PRIVATE uctrace_writer ${CMAKE_DL_LIBS})
# libgcc_s stays shared: with a private copy, an exception that the application's error handler
# throws through a wrapper would abort the process.
target_link_options(
  uctrace PRIVATE -static-libstdc++ -shared-libgcc
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LINKER:--no-undefined,--as-needed,--gc-sections,--build-id,--hash-style=both,-z,nodelete)
