# The part that goes into the application's process.
add_library(uctrace_writer STATIC clock.cc job_identity.cc python.cc scheduling.cc secrets.cc
                                  segment.cc units.cc)
target_link_libraries(uctrace_writer PUBLIC Threads::Threads rt)
set_target_properties(uctrace_writer PROPERTIES POSITION_INDEPENDENT_CODE ON
                                                CXX_VISIBILITY_PRESET hidden)

add_library(uctrace_reader STATIC
  reader/decode.cc reader/decode_application.cc reader/record_fields.cc
  reader/decode_channels.cc reader/decode_mpi.cc reader/decode_process.cc
  reader/decode_threads.cc reader/decode_time.cc reader/decode_ucx.cc reader/ring_summary.cc
  reader/decoder.cc reader/event_order.cc reader/exchange_list.cc reader/format1.cc
  reader/late_operations.cc
  reader/layers.cc reader/op_table.cc reader/outline.cc
  reader/segment_file.cc reader/snapshot.cc reader/table_view.cc reader/decode_gpus.cc)
target_link_libraries(uctrace_reader PUBLIC uctrace_model uctrace_writer)

# What programs include to annotate themselves.
foreach(file uctrace.h uctrace.F90)
  configure_file(${file} ${PROJECT_BINARY_DIR}/include/${file} COPYONLY)
endforeach()
