# Precompiled headers speed up the tests above all, and scripts/lint makes clang's beside them.
# CMake's own would be made once for each target, which costs what they save. Where one does not
# fit a file's flags, GCC reads the header itself. A compiler cache does better without them.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU OR CMAKE_CXX_COMPILER_LAUNCHER)
  return()
endif()

function(uctrace_precompile name)
  set(header ${PROJECT_BINARY_DIR}/precompiled/${name}.h)
  file(CONFIGURE OUTPUT ${header} CONTENT "#include \"cmake/precompiled/${name}.h\"\n")
  string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
  separate_arguments(flags UNIX_COMMAND "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${type}}")
  add_custom_command(
    OUTPUT ${header}.gch
    COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 ${flags} ${ARGN} -I${PROJECT_SOURCE_DIR}
            -MD -MF ${header}.d -x c++-header ${header} -o ${header}.gch
    DEPFILE ${header}.d
    COMMENT "Precompiling ${name}.h"
    VERBATIM)
  add_custom_target(precompiled_${name} DEPENDS ${header}.gch)
endfunction()

function(uctrace_use_precompiled directory)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  list(FILTER targets INCLUDE REGEX "^uctrace.|_test$")
  list(REMOVE_ITEM targets uctrace_writer)  # It goes into the agent, which includes little.
  foreach(target ${targets})
    get_target_property(type ${target} TYPE)
    get_target_property(options ${target} COMPILE_OPTIONS)
    if(type MATCHES "UTILITY|INTERFACE")
      continue()
    elseif(-O0 IN_LIST options AND directory MATCHES "/tests/[^/]+$")
      set(name tests)
    else()
      set(name standard)
    endif()
    target_compile_options(${target} PRIVATE
      $<$<COMPILE_LANGUAGE:CXX>:-include${PROJECT_BINARY_DIR}/precompiled/${name}.h>)
    add_dependencies(${target} precompiled_${name})
  endforeach()
  get_directory_property(below DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(folder ${below})
    uctrace_use_precompiled(${folder})
  endforeach()
endfunction()

uctrace_precompile(standard)
if(UCTRACE_TESTS)
  find_package(GTest REQUIRED)
  get_target_property(gmock GTest::gmock INTERFACE_INCLUDE_DIRECTORIES)
  list(TRANSFORM gmock PREPEND -idirafter)
  uctrace_precompile(tests -O0 -DGTEST_HAS_PTHREAD=1 ${gmock})
endif()
uctrace_use_precompiled(${PROJECT_SOURCE_DIR})
