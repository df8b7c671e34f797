cmake_minimum_required(VERSION 3.22)
project(uctrace VERSION 0.1.0 LANGUAGES C CXX)

option(UCTRACE_TESTS "Build the tests and benchmarks" ON)
option(UCTRACE_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -g1" CACHE STRING "" FORCE)
endif()
include(cmake/compiler.cmake)
include(cmake/cuda.cmake)
include_directories(${PROJECT_SOURCE_DIR})

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(Boost 1.74 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3 REQUIRED)

add_subdirectory(web)
add_custom_target(product)  # Everything but the tests.
foreach(folder model os recorder config agent proto store symbols analysis export jobs daemon cli)
  add_subdirectory(${folder})
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  add_dependencies(product ${targets})
endforeach()
add_subdirectory(packaging)
add_dependencies(product manual)

if(UCTRACE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/precompiled.cmake)
