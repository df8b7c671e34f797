// The definitions that events name: regions, attributes, metrics and parameters. Each is written
// when it is first asked for.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string_view>

#include "export/fields.h"
#include "export/otf2/archive.h"

namespace uctrace::exports::otf2 {

class Names {
 public:
  explicit Names(Archive& archive);

  OTF2_RegionRef Region(std::string_view name, const model::Op& op, OTF2_RegionRole role);
  // A region that no record names. Scalasca looks one up for a program, and one for gaps.
  void DefineArtificial(std::string_view name, OTF2_Paradigm paradigm);
  OTF2_MetricRef Metric(std::string_view name);
  OTF2_ParameterRef Parameter(std::string_view name);

  // OTF2_UNDEFINED_SOURCE_CODE_LOCATION if its line is unknown.
  OTF2_SourceCodeLocationRef SourceLine(const model::Frame& frame);

  // For the next record: those of `wanted` that have a value, and the line if there is one.
  OTF2_AttributeList* Attributes(const Fields& fields, std::span<const Field> wanted,
                                 OTF2_SourceCodeLocationRef line);

 private:
  OTF2_AttributeRef DefineAttribute(std::string_view name, OTF2_Type type);

  Archive& archive_;
  std::unique_ptr<OTF2_AttributeList, OTF2_ErrorCode (*)(OTF2_AttributeList*)> list_;
  std::map<std::pair<OTF2_StringRef, std::string_view>, OTF2_RegionRef> regions_;  // And layer.
  std::map<OTF2_StringRef, OTF2_MetricRef> metrics_;
  std::map<OTF2_StringRef, OTF2_ParameterRef> parameters_;
  std::map<std::pair<OTF2_StringRef, uint32_t>, OTF2_SourceCodeLocationRef> lines_;
  OTF2_AttributeRef next_attribute_ = 0;
  OTF2_AttributeRef line_attribute_;
  std::map<Field, OTF2_AttributeRef> attributes_;
};

}  // namespace uctrace::exports::otf2
