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
  aging.cc annotations.cc file.cc host_notes.cc job_ids.cc jobs.cc last_dump.cc layout.cc listing.cc
  load.cc manifest.cc publish.cc record_files.cc record_text.cc removal.cc scan.cc section_file.cc
  snapshot_sections.cc stackcore_text.cc staging.cc unfinished_calls.cc)
target_sources(uctrace_store PRIVATE gpu_files.cc hardware.cc held.cc)
target_sources(uctrace_store PRIVATE
  compression.cc process_history.cc trace/attach.cc trace/blocks.cc trace/codec.cc trace/growing.cc
  trace/ring_history.cc trace/writer.cc)
target_link_libraries(uctrace_store
  PUBLIC uctrace_model uctrace_reader
  PRIVATE uctrace_stored_proto PkgConfig::ZSTD fmt::fmt nlohmann_json::nlohmann_json)
