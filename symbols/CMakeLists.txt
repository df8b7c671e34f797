pkg_check_modules(LIBDW REQUIRED IMPORTED_TARGET libdw libelf)

# Not through pkg-config, which would add libunwind itself. That library exports _Unwind_*, and as a
# direct dependency it would come before libgcc_s and take over C++ exceptions.
find_library(UCTRACE_UNWIND_GENERIC unwind-generic REQUIRED)

add_library(uctrace_symbols STATIC debug_info.cc elf_file.cc file_search.cc modules.cc
                                   process_image.cc resolver.cc stepper.cc symbol_table.cc unwinder.cc)
target_link_libraries(uctrace_symbols PRIVATE Boost::headers PkgConfig::LIBDW
                                              ${UCTRACE_UNWIND_GENERIC})
