// Work that several elements share, done once and only if one of them is asked for.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>

#include "engines/reference/inputs.hpp"

namespace keirin::engines::definitions {

/// A value for each index of `dims`. Copies share the values, and any thread may ask for one.
template <class T>
class Memo {
 public:
  using Compute = std::function<T(const Dims& index)>;

  Memo(const Dims& dims, Compute compute)
      : table_(std::make_shared<Table>(dims, std::move(compute))) {}

  const T& operator()(const Dims& index) const { return (*this)[position_of(index, table_->dims)]; }

  const T& operator[](std::int64_t position) const {
    const T* value = table_->values[position];
    return value != nullptr ? *value : table_->fill(position);
  }

 private:
  struct Table {
    Table(const Dims& dims, Compute compute)
        : dims(dims), compute(std::move(compute)), values(dims.product()) {}
    Table(const Table&) = delete;
    Table& operator=(const Table&) = delete;
    ~Table() {
      for (const T* value : values) delete value;
    }

    const T& fill(std::int64_t position) {
      const std::lock_guard lock(locks[position % locks.size()]);
      if (values[position] == nullptr) values[position] = new T(compute(index_at(position, dims)));
      return *values[position];
    }

    Dims dims;
    Compute compute;
    std::vector<std::atomic<const T*>> values;
    std::array<std::mutex, 64> locks;  ///< Enough that threads seldom wait for another's value.
  };

  std::shared_ptr<Table> table_;
};

using Rows = Memo<std::vector<double>>;

/// An operand's lines along `axis`, widened to contiguous doubles.
inline Rows rows_along(const Quantized& operand, int axis) {
  return {with(operand.dims(), axis, 1), [=](Dims index) {
            std::vector<double> row(operand.dims()[axis]);
            for (index[axis] = 0; index[axis] < std::ssize(row); ++index[axis]) {
              row[index[axis]] = operand(index);
            }
            return row;
          }};
}

}  // namespace keirin::engines::definitions
