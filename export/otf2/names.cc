#include "export/otf2/names.h"

#include "model/text.h"

namespace uctrace::exports::otf2 {
namespace {

// The tools group regions by their paradigm, or by what Score-P puts in place of a file's name.
std::pair<OTF2_Paradigm, std::string> GroupOf(const model::Op& op) {
  if (op.layer == Layer::kApplication) return {OTF2_PARADIGM_USER, "uctrace.h"};
  return {op.layer == Layer::kMpi ? OTF2_PARADIGM_MPI : OTF2_PARADIGM_NONE,
          model::LayerTitle(model::LayerName(op))};
}

}  // namespace

Names::Names(Archive& archive)
    : archive_(archive),
      list_(OTF2_AttributeList_New(), OTF2_AttributeList_Delete),
      line_attribute_(DefineAttribute("SOURCE_CODE_LOCATION", OTF2_TYPE_SOURCE_CODE_LOCATION)) {}

OTF2_RegionRef Names::Region(std::string_view name, const model::Op& op, OTF2_RegionRole role) {
  const OTF2_StringRef text = archive_.String(name);
  const auto [entry, fresh] = regions_.try_emplace({text, model::LayerName(op)}, regions_.size());
  if (fresh) {
    const auto [paradigm, file] = GroupOf(op);
    archive_.Define(OTF2_GlobalDefWriter_WriteRegion, entry->second, text, text,
                    archive_.String(""), role, paradigm, OTF2_REGION_FLAG_NONE,
                    archive_.String(file), 0, 0);
  }
  return entry->second;
}

void Names::DefineArtificial(std::string_view name, OTF2_Paradigm paradigm) {
  const OTF2_StringRef text = archive_.String(name);
  const auto [entry, fresh] = regions_.try_emplace({text, ""}, regions_.size());
  if (!fresh) return;
  archive_.Define(OTF2_GlobalDefWriter_WriteRegion, entry->second,
                  archive_.String(name.substr(name.rfind('/') + 1)), text, archive_.String(""),
                  OTF2_REGION_ROLE_ARTIFICIAL, paradigm, OTF2_REGION_FLAG_NONE, archive_.String(""),
                  0, 0);
}

OTF2_MetricRef Names::Metric(std::string_view name) {
  const auto [entry, fresh] = metrics_.try_emplace(archive_.String(name), metrics_.size());
  if (fresh) {
    const OTF2_StringRef none = archive_.String("");
    archive_.Define(OTF2_GlobalDefWriter_WriteMetricMember, entry->second, entry->first, none,
                    OTF2_METRIC_TYPE_USER, OTF2_METRIC_ABSOLUTE_POINT, OTF2_TYPE_DOUBLE,
                    OTF2_BASE_DECIMAL, 0, none);
    archive_.Define(OTF2_GlobalDefWriter_WriteMetricClass, entry->second, 1, &entry->second,
                    OTF2_METRIC_ASYNCHRONOUS, OTF2_RECORDER_KIND_CPU);
  }
  return entry->second;
}

OTF2_ParameterRef Names::Parameter(std::string_view name) {
  const auto [entry, fresh] = parameters_.try_emplace(archive_.String(name), parameters_.size());
  if (fresh) {
    archive_.Define(OTF2_GlobalDefWriter_WriteParameter, entry->second, entry->first,
                    OTF2_PARAMETER_TYPE_STRING);
  }
  return entry->second;
}

OTF2_SourceCodeLocationRef Names::SourceLine(const model::Frame& frame) {
  if (frame.locations.empty() || frame.locations.front().line == 0) {
    return OTF2_UNDEFINED_SOURCE_CODE_LOCATION;
  }
  const model::SourceLocation& source = frame.locations.front();
  const OTF2_StringRef file = archive_.String(model::Printable(source.file));
  const auto [entry, fresh] = lines_.try_emplace({file, source.line}, lines_.size());
  if (fresh) {
    archive_.Define(OTF2_GlobalDefWriter_WriteSourceCodeLocation, entry->second, file, source.line);
  }
  return entry->second;
}

OTF2_AttributeRef Names::DefineAttribute(std::string_view name, OTF2_Type type) {
  archive_.Define(OTF2_GlobalDefWriter_WriteAttribute, next_attribute_, archive_.String(name),
                  archive_.String(""), type);
  return next_attribute_++;
}

OTF2_AttributeList* Names::Attributes(const Fields& fields, std::span<const Field> wanted,
                                      OTF2_SourceCodeLocationRef line) {
  if (line != OTF2_UNDEFINED_SOURCE_CODE_LOCATION) {
    archive_.Call(OTF2_AttributeList_AddSourceCodeLocationRef, list_.get(), line_attribute_, line);
  }
  for (const Field field : wanted) {
    const auto* number = std::get_if<int64_t>(&fields[field]);
    const auto* text = std::get_if<std::string_view>(&fields[field]);
    if (number == nullptr && text == nullptr) continue;
    const auto [entry, fresh] = attributes_.try_emplace(field);
    if (fresh) {
      entry->second = DefineAttribute(Name(field), text ? OTF2_TYPE_STRING : OTF2_TYPE_INT64);
    }
    if (number != nullptr) {
      archive_.Call(OTF2_AttributeList_AddInt64, list_.get(), entry->second, *number);
    } else {
      archive_.Call(OTF2_AttributeList_AddStringRef, list_.get(), entry->second,
                    archive_.String(*text));
    }
  }
  return list_.get();
}

}  // namespace uctrace::exports::otf2
