// Values that the processes of a job have in common, and so hold only once. Without that, the names
// of their call sites and settings are most of a large job's memory.
#pragma once

#include <atomic>
#include <cstddef>
#include <initializer_list>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

namespace uctrace::model {

// A value in the room of one pointer. Its copies share it until one of them is edited.
template <typename T>
class Shared {
 public:
  Shared() = default;
  explicit Shared(T value) : box_(new Box{std::move(value)}) {}
  Shared(const Shared& other) : box_(other.box_) {
    if (box_ != nullptr) ++box_->owners;
  }
  Shared(Shared&& other) noexcept : box_(std::exchange(other.box_, nullptr)) {}
  Shared& operator=(Shared other) noexcept {
    std::swap(box_, other.box_);
    return *this;
  }
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDelete): the analyzer does not follow the count.
  ~Shared() {
    if (box_ != nullptr && --box_->owners == 0) delete box_;
  }

  // Shares `value` with an equal one that this thread has interned and that is still in use.
  static Shared Interned(T value, size_t hash) {
    thread_local std::unordered_map<size_t, Shared> known;
    thread_local size_t next_sweep = 0;
    if (known.size() >= next_sweep) {
      std::erase_if(known, [](const auto& entry) { return !entry.second.IsShared(); });
      next_sweep = 2 * known.size() + kLeastBetweenSweeps;
    }
    Shared& entry = known[hash];
    if (*entry != value) entry = Shared(std::move(value));
    return entry;
  }

  const T& operator*() const {
    static const T blank{};
    return box_ != nullptr ? box_->value : blank;
  }
  const T* operator->() const { return &**this; }
  explicit operator bool() const { return box_ != nullptr; }  // Whether it was given a value.

  // The reference must not be written to once this has been copied.
  T& Edit() {
    if (box_ == nullptr || IsShared()) *this = Shared(**this);
    return box_->value;
  }

 private:
  static constexpr size_t kLeastBetweenSweeps = 256;

  struct Box {
    T value;
    std::atomic<size_t> owners = 1;
  };

  bool IsShared() const { return box_ != nullptr && box_->owners > 1; }

  Box* box_ = nullptr;
};

// Reads like a vector.
template <typename T>
class SharedList {
 public:
  SharedList() = default;
  // NOLINTNEXTLINE(google-explicit-constructor)
  SharedList(std::vector<T> items) {
    if (!items.empty()) items_ = Shared(std::move(items));
  }
  SharedList(std::initializer_list<T> items) : SharedList(std::vector<T>(items)) {}

  static SharedList Interned(std::vector<T> items, size_t hash) {
    SharedList list;
    if (!items.empty()) list.items_ = Shared<std::vector<T>>::Interned(std::move(items), hash);
    return list;
  }

  const T* begin() const { return items_->data(); }
  const T* end() const { return begin() + size(); }
  size_t size() const { return items_->size(); }
  bool empty() const { return items_->empty(); }
  const T& operator[](size_t index) const { return (*items_)[index]; }
  const T& at(size_t index) const { return items_->at(index); }
  const T& front() const { return items_->front(); }
  const T& back() const { return items_->back(); }

  void clear() { items_ = {}; }
  std::span<T> Edit() { return empty() ? std::span<T>() : items_.Edit(); }

 private:
  Shared<std::vector<T>> items_;
};

}  // namespace uctrace::model
