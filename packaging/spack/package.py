# Not run: it was written from Spack's documentation. Put it into a repository of packages as
# uctrace/package.py, then run `spack dev-build uctrace@0.1.0` in a checkout.
from spack_repo.builtin.build_systems.cmake import CMakePackage

from spack.package import conflicts, depends_on, variant, version


class Uctrace(CMakePackage):
    """A flight recorder for MPI jobs over UCX."""

    has_code = False
    version("0.1.0")

    variant("cuda", default=False, description="Record CUDA memory and the state of GPUs")
    variant("report", default=False, description="Build the HTML report, for which npm needs a network")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.22:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("npm", type="build", when="+report")
    depends_on("cuda", type="build", when="+cuda")
    # Only their headers are used. libsystemd.so.0 is the system's.
    for name in ("boost@1.74:", "cli11@:2.4", "msgpack-cxx", "nlohmann-json", "ucx@1.13:"):
        depends_on(name, type="build")
    for name in ("elfutils", "fmt@9:", "grpc+shared+codegen", "libarchive", "libunwind", "ncurses",
                 "openssl", "otf2@3:", "prometheus-cpp", "protobuf", "spdlog", "sqlite",
                 "tomlplusplus",
                 "xxhash", "zlib-api", "zstd"):
        depends_on(name)

    conflicts("%gcc@:11", msg="uctrace needs GCC 12 or newer")

    def cmake_args(self) -> list[str]:
        return [
            self.define("UCTRACE_TESTS", False),
            self.define_from_variant("UCTRACE_CUDA", "cuda"),
            self.define_from_variant("UCTRACE_REPORT", "report"),
        ]
