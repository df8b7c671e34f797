// `uctraced --reader` as a program of its own, which starts sooner for lack of gRPC's libraries.
#include "daemon/remote/reader.h"

int main() { return uctrace::daemon::RunReader(); }
