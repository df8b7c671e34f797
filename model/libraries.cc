#include "model/libraries.h"

namespace uctrace::model {
namespace {

using Names = std::initializer_list<std::string_view>;

std::string_view NameOf(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool BeginsWithAny(std::string_view text, Names beginnings) {
  return std::ranges::any_of(beginnings, [&](auto one) { return text.starts_with(one); });
}

bool IsMpi(std::string_view path) {
  return IsLibrary(path, {"libmpi",      "libmpich",    "libmpifort",  "libmpichfort", "libmpicxx",
                          "libmpichcxx", "libopen-pal", "libopen-rte", "libpmix",      "libpmi",
                          "libpmi2",     "libmca",      "mca",         "libucp",       "libuct",
                          "libucs",      "libucm",      "libucc",      "libhcoll",     "libfabric",
                          "libuctrace",  "liboshmem"}) ||
         path.find("/mpi4py/MPI.") != std::string_view::npos;
}

bool IsRuntime(std::string_view path) {
  return path.starts_with("[") || IsInterpreter(path) ||
         IsLibrary(path, {"ld",        "linux-vdso",  "libc",     "libm",       "libdl",
                          "librt",     "libpthread",  "libgcc",   "libstdc++",  "libc++",
                          "libc++abi", "libgfortran", "libgomp",  "libomp",     "libiomp5",
                          "libifcore", "libifcoremt", "libintlc", "libasan",    "libubsan",
                          "libtsan",   "libevent",    "libhwloc", "libibverbs", "librdmacm",
                          "libcuda",   "libcudart",   "libffi",   "libunwind"});
}

// Wherever they are installed: clusters keep them under /opt, in Spack's tree or in a home.
bool IsKnownLibrary(std::string_view path) {
  const std::string_view name = NameOf(path);
  return IsPythonLibrary(path) ||
         (name.find(".so") != std::string_view::npos &&
          BeginsWithAny(name,
                        {"libpetsc",     "libslepc",    "libhdf5",     "libnetcdf",    "libpnetcdf",
                         "libadios",     "libopenblas", "libscipy",    "libblas",      "liblapack",
                         "libscalapack", "libmkl_",     "libblis",     "libflexiblas", "libfftw3",
                         "libHYPRE",     "libdmumps",   "libzmumps",   "libsuperlu",   "libmetis",
                         "libparmetis",  "libscotch",   "libptscotch", "libboost_",    "libkokkos",
                         "libsundials",  "libtrilinos", "libteuchos",  "libtpetra",    "libepetra",
                         "libdeal",      "libelpa",     "libgsl",      "libcublas",    "libnccl"}));
}

}  // namespace

bool IsUcp(std::string_view path) {
  return path.substr(path.rfind('/') + 1).starts_with("libucp.so");
}

bool IsInterpreter(std::string_view path) {
  const std::string_view name = NameOf(path);
  return name.starts_with("libpython3") ||
         (name.starts_with("python") && name.find_first_not_of("0123456789.", 6) == name.npos) ||
         path.find("/lib-dynload/") != std::string_view::npos;
}

bool IsLibrary(std::string_view path, Names stems) {
  const std::string_view name = NameOf(path);
  return name.find(".so") != std::string_view::npos &&
         std::ranges::any_of(stems, [&](std::string_view stem) {
           return name.starts_with(stem) && name.find_first_of("._-", stem.size()) == stem.size();
         });
}

Owner OwnerOfModule(std::string_view path) {
  if (IsMpi(path)) return Owner::kMpi;
  if (IsRuntime(path)) return Owner::kRuntime;
  if (IsKnownLibrary(path)) return Owner::kLibrary;
  return BeginsWithAny(path, {"/usr/lib", "/lib/", "/lib64/", "/usr/bin/"}) ? Owner::kPackaged
                                                                            : Owner::kUser;
}

}  // namespace uctrace::model
