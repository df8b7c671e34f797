#include "recorder/reader/layers.h"

#include "model/text.h"
#include "recorder/reader/decoder.h"

namespace uctrace::recorder {

OtherLayers OtherLayersIn(const Snapshot& snapshot) {
  OtherLayers layers;
  uint64_t malformed = 0;  // The records of a layer without a name are counted instead.
  TableView(snapshot, abi::Table::kLayers, sizeof(abi::LayerRow), malformed)
      .ForEach<abi::LayerRow>([&](const abi::LayerRow& row, uint32_t /*thread*/) {
        if (!model::IsOtherLayer(row.layer) || layers.contains(row.layer)) return;
        std::string name = model::Printable(FixedText(row.name));
        const auto has_name = [&](const auto& known) { return known.second == name; };
        if (name.empty() || model::FromName<Layer>(name) || std::ranges::any_of(layers, has_name)) {
          return;
        }
        layers.emplace(row.layer, std::move(name));
      });
  return layers;
}

}  // namespace uctrace::recorder
