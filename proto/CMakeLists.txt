# Not through their CMake packages: Debian's gRPC one needs plugins for other languages.
pkg_check_modules(PROTOBUF REQUIRED IMPORTED_TARGET protobuf)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc++)
find_program(UCTRACE_PROTOC protoc REQUIRED)
find_program(UCTRACE_GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

# uctrace_generate(VARIABLE NAME [SERVICE]): appends the sources made from proto/NAME.proto.
function(uctrace_generate variable name)
  set(stem ${generated}/proto/${name})
  set(sources ${stem}.pb.cc)
  set(headers ${stem}.pb.h)
  set(flags --cpp_out=${generated})
  if(ARGN STREQUAL SERVICE)
    list(APPEND sources ${stem}.grpc.pb.cc)
    list(APPEND headers ${stem}.grpc.pb.h)
    # Or a program that needs only the messages would load gRPC.
    set_source_files_properties(${stem}.grpc.pb.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    list(APPEND flags --grpc_out=${generated} --plugin=protoc-gen-grpc=${UCTRACE_GRPC_PLUGIN})
  endif()
  add_custom_command(
    OUTPUT ${sources} ${headers}
    COMMAND ${UCTRACE_PROTOC} -I. ${flags} proto/${name}.proto
    DEPENDS ${name}.proto daemon.proto remote.proto
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    VERBATIM)
  # Each has symbols of the same names.
  set_source_files_properties(${stem}.pb.cc PROPERTIES COMPILE_OPTIONS -w)
  set(${variable} ${${variable}} ${sources} PARENT_SCOPE)
endfunction()

uctrace_generate(local daemon SERVICE)
uctrace_generate(local local)
add_library(uctrace_proto STATIC ${local} convert.cc history.cc)
# Messages are few, or else mostly bytes, so they do not repay the time that optimising takes.
target_compile_options(uctrace_proto PRIVATE -O0 -g0)
target_include_directories(uctrace_proto SYSTEM PUBLIC ${generated})
target_link_libraries(uctrace_proto PUBLIC PkgConfig::GRPC PkgConfig::PROTOBUF)
# pkg-config names some fifty libraries, and each that stays costs time at every start.
target_link_options(uctrace_proto INTERFACE LINKER:--as-needed)

# What both ends of a connection over TCP need.
pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET libcrypto)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
uctrace_generate(remote remote SERVICE)
uctrace_generate(remote reader)
uctrace_generate(remote health)
add_library(uctrace_remote_proto STATIC ${remote} munge.cc stored_dump.cc)
target_compile_options(uctrace_remote_proto PRIVATE -O0 -g0)
target_link_libraries(uctrace_remote_proto
  PUBLIC uctrace_proto uctrace_store PkgConfig::CRYPTO PkgConfig::XXHASH
         PkgConfig::ZSTD ${CMAKE_DL_LIBS})
