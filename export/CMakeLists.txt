# A job in the formats of other programs. `export` is a keyword, so the namespace is `exports`.
pkg_check_modules(OTF2 REQUIRED IMPORTED_TARGET otf2>=3.0)

add_library(uctrace_export STATIC
  csv.cc feed.cc fields.cc slices.cc
  otf2/archive.cc otf2/calls.cc otf2/comms.cc otf2/mpi_records.cc otf2/names.cc otf2/placement.cc
  otf2/system_tree.cc otf2/writer.cc
  perfetto/json.cc perfetto/protobuf.cc perfetto/tracks.cc)
target_link_libraries(uctrace_export PUBLIC uctrace_analysis uctrace_os PRIVATE PkgConfig::OTF2)
