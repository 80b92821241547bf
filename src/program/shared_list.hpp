#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <utility>

#include <ulna/backend/context.hpp>

namespace ulna {

/// A list whose copies cost nothing, and never see each other's changes. Each is a stretch of one
/// store, so inserting or erasing at either end takes constant time even while a copy lives. Any
/// other change first copies the items, unless this list is their only user.
template <class Item>
class SharedList {
 public:
  int64_t size() const { return size_; }
  const Item& operator[](int64_t index) const { return *at(index); }

  void insert(const Context& context, int64_t position, Item item) {
    if (!store_) store_ = std::make_shared<Store>();
    const bool at_back = position == size_ && at(size_) == store_->items.end();
    const bool at_front = position == 0 && !at_back && at(0) == store_->items.begin();
    if (store_.use_count() == 1 || !(at_back || at_front)) own(context);
    store_->make_room(context, store_->items.size() + 1);
    store_->items.insert(at(position), std::move(item));
    ++size_;
    if (at_front) store_->origin = --first_;
  }

  void erase(const Context& context, int64_t position) {
    if (position == 0) {
      ++first_;
    } else if (position < size_ - 1) {
      own(context);
      store_->items.erase(at(position));
    }
    --size_;
    if (store_.use_count() == 1) own(context);
  }

 private:
  struct Store {
    void make_room(const Context& context, size_t count) {
      if (count <= capacity) return;
      const size_t ample = count + count / 4;
      context.require_room(ample - capacity, sizeof(Item));
      charge = context.charge(ample * sizeof(Item));
      capacity = ample;
    }

    std::deque<Item> items;
    /// The number of the first item. Numbers stay the same when another is put in front.
    int64_t origin = 0;
    size_t capacity = 0;
    Charge charge;
  };

  auto at(int64_t index) const { return store_->items.begin() + (first_ - store_->origin + index); }

  /// Leaves this list alone in a store that holds nothing else.
  void own(const Context& context) {
    if (store_.use_count() > 1) {
      auto copy = std::make_shared<Store>();
      copy->make_room(context, size_);
      for (int64_t i = 0; i < size_; ++i) copy->items.push_back(*at(i));
      copy->origin = first_;
      store_ = std::move(copy);
    }
    for (; store_->origin < first_; ++store_->origin) store_->items.pop_front();
    while (std::ssize(store_->items) > size_) store_->items.pop_back();
  }

  std::shared_ptr<Store> store_;
  /// The number of this list's first item.
  int64_t first_ = 0;
  int64_t size_ = 0;
};

}  // namespace ulna
