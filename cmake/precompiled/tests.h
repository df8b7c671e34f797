// For the targets that are built with -O0.
#include <gmock/gmock.h>

#include "cmake/precompiled/standard.h"
