find_package(Protobuf REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/aging/keeper.pb.cc ${generated}/aging/keeper.pb.h
  COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR} --cpp_out=${generated}
          ${CMAKE_CURRENT_SOURCE_DIR}/keeper.proto
  DEPENDS keeper.proto
  VERBATIM)

add_library(uctrace_aging STATIC aging.cc keeper.cc keeper_call.cc rules.cc survey.cc
                                 ${generated}/aging/keeper.pb.cc)
target_include_directories(uctrace_aging SYSTEM PRIVATE ${generated})
target_link_libraries(uctrace_aging PUBLIC uctrace_config uctrace_os uctrace_store)
target_compile_options(uctrace_aging PRIVATE -Og)  # Its time goes to the file system.
