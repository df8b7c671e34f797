# A job in the formats of other programs. `export` is a keyword, so the namespace is `exports`.
add_library(uctrace_export STATIC
  csv.cc feed.cc fields.cc slices.cc perfetto/json.cc perfetto/protobuf.cc perfetto/tracks.cc)
target_link_libraries(uctrace_export PUBLIC uctrace_analysis uctrace_os)

find_library(OTF2_LIBRARY NAMES otf2 open-trace-format2 HINTS ${OTF2_ROOT}/lib)
find_path(OTF2_INCLUDE_DIR otf2/otf2.h HINTS ${OTF2_ROOT}/include)
if(OTF2_LIBRARY AND OTF2_INCLUDE_DIR)
  target_sources(uctrace_export PRIVATE
    otf2/archive.cc otf2/calls.cc otf2/comms.cc otf2/mpi_records.cc otf2/names.cc otf2/placement.cc
    otf2/system_tree.cc otf2/writer.cc)
  target_include_directories(uctrace_export SYSTEM PRIVATE ${OTF2_INCLUDE_DIR})
  target_link_libraries(uctrace_export PRIVATE ${OTF2_LIBRARY})
else()
  message(NOTICE "Left out, without libotf2 3: the export to OTF2. Name its folder with -DOTF2_ROOT=DIR.")
  target_sources(uctrace_export PRIVATE otf2/no_library.cc)
endif()
