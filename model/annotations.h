// Helpers for the events that model/application.h describes.
#pragma once

#include <cstdint>
#include <string>

#include "model/process.h"

namespace uctrace::model {

// Tells the rings of a process apart; Event::position counts within one. The application's events
// lie in rings of their own, whose number is their Event::address.
inline uint64_t RingOf(const Event& event) {
  return event.layer == Layer::kApplication ? (event.address + 1) << 16 : event.thread;
}

// When it was put in its ring: a call as it returned, and anything else at its time.
inline TimeNs WrittenAt(const Event& event) {
  return event.layer == Layer::kApplication ? event.time : event.time + event.duration;
}

// The shortest that reads back as the same number: "0.1", "3", "1e-09", "nan".
std::string NumberText(double value);

// Safe to print: "residual = 0.5", "solve, took 3.2 ms", "log: step 3 is done".
std::string AnnotationText(const Process& process, const Event& event);

}  // namespace uctrace::model
