// The names of an event's flags. They are shown in JSON and CSV, and must not change.
#pragma once

#include <array>
#include <string_view>
#include <utility>

#include "model/vocabulary.h"

namespace uctrace::model {

inline constexpr std::array<std::pair<EventFlag, std::string_view>, 13> kFlagNames = {{
    {kFlagCompletion, "completion"},
    {kFlagTimeReused, "time_reused"},
    {kFlagPollRun, "poll_run"},
    {kFlagAnySource, "any_source"},
    {kFlagAnyTag, "any_tag"},
    {kFlagLater, "later"},
    {kFlagOriginUnknown, "origin_unknown"},
    {kFlagInProgress, "in_progress"},
    {kFlagPart, "part"},
    {kFlagCancelled, "cancelled"},
    {kFlagReleased, "released"},
    {kFlagUnfinished, "unfinished"},
    {kFlagUntimed, "untimed"},
}};

}  // namespace uctrace::model
