find_package(Protobuf REQUIRED)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)

# The stored messages, apart from the service so that reading a dump needs no gRPC.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/proto/stored.pb.cc ${generated}/proto/stored.pb.h
  COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR} --cpp_out=${generated}
          ${PROJECT_SOURCE_DIR}/proto/stored.proto
  DEPENDS ${PROJECT_SOURCE_DIR}/proto/stored.proto
  VERBATIM)
add_library(uctrace_stored_proto STATIC ${generated}/proto/stored.pb.cc)
target_include_directories(uctrace_stored_proto SYSTEM PUBLIC ${generated})
target_link_libraries(uctrace_stored_proto PUBLIC protobuf::libprotobuf)

add_library(uctrace_store STATIC
  file.cc listing.cc
  catalog/job_ids.cc catalog/job_summary.cc catalog/jobs.cc catalog/load.cc catalog/process_history.cc catalog/scan.cc
  format/compression.cc format/dump_section.cc format/gpu_files.cc format/hardware.cc format/held.cc
  format/layout.cc format/manifest.cc format/record_files.cc format/record_text.cc
  format/section_file.cc format/snapshot_sections.cc format/stackcore_text.cc
  format/unfinished_calls.cc
  retention/removal.cc retention/schedules.cc
  trace/attach.cc trace/blocks.cc trace/codec.cc trace/growing.cc trace/ring_history.cc
  trace/writer.cc
  write/empty_run.cc write/host_notes.cc write/last_dump.cc write/publish.cc write/spill.cc write/staging.cc)
target_link_libraries(uctrace_store
  PUBLIC uctrace_model uctrace_os uctrace_variables
  PRIVATE uctrace_stored_proto PkgConfig::ZSTD fmt::fmt nlohmann_json::nlohmann_json)

add_library(uctrace_aging STATIC
  retention/aging.cc retention/prune_helper.cc retention/rules.cc retention/survey.cc)
target_link_libraries(uctrace_aging PUBLIC uctrace_config uctrace_store)
target_compile_options(uctrace_aging PRIVATE -Og)  # Its time goes to the file system.
