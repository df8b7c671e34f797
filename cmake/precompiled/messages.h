// For the targets that are built with -Og. Most of them use generated messages.
#include <google/protobuf/generated_message_reflection.h>
#include <google/protobuf/map_field_inl.h>
#include <google/protobuf/message.h>

#include <condition_variable>
#include <list>

#include "cmake/precompiled/standard.h"
