# Not through their CMake packages: Debian's gRPC one needs plugins for other languages.
pkg_check_modules(PROTOBUF REQUIRED IMPORTED_TARGET protobuf)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc++)
find_program(UCTRACE_PROTOC protoc REQUIRED)
find_program(UCTRACE_GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
set(messages ${generated}/proto/daemon.pb.cc ${generated}/proto/worker.pb.cc)
set(service ${generated}/proto/daemon.grpc.pb.cc)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${messages} ${service} ${generated}/proto/daemon.pb.h ${generated}/proto/worker.pb.h
         ${generated}/proto/daemon.grpc.pb.h
  COMMAND ${UCTRACE_PROTOC} -I. --cpp_out=${generated} proto/daemon.proto proto/worker.proto
  COMMAND ${UCTRACE_PROTOC} -I. --grpc_out=${generated}
          --plugin=protoc-gen-grpc=${UCTRACE_GRPC_PLUGIN} proto/daemon.proto
  DEPENDS daemon.proto worker.proto
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  VERBATIM)
# A few small messages per job do not repay the time that optimising takes.
set_source_files_properties(${messages} ${service} PROPERTIES COMPILE_OPTIONS "-O0;-g0;-w")

add_library(uctrace_proto STATIC ${messages} ${service} convert.cc)
target_include_directories(uctrace_proto SYSTEM PUBLIC ${generated})
target_link_libraries(uctrace_proto PUBLIC PkgConfig::GRPC PkgConfig::PROTOBUF)
# pkg-config names some fifty libraries, and each that stays costs time at every start.
target_link_options(uctrace_proto INTERFACE LINKER:--as-needed)
