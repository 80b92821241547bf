#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

// The layout of LiteRT's C structs, as far as a delegate reads them. A delegate calls LiteRT only
// through the pointers in its context, so it links nothing of it. The structs only ever grow, and
// all that is read of these has been there since TensorFlow Lite 2.3.

namespace ulna::litert {

// NOLINTBEGIN(performance-enum-size): each is a C enum.
enum class Status : int32_t { ok, error };
enum class Allocation : int32_t { none, mapped, arena, persistent, dynamic };
enum class Scheme : int32_t { none, affine, blockwise };
// NOLINTEND(performance-enum-size)

/// A count, with its elements after it. LiteRT frees them with `free`.
template <class T>
struct Array {
  int32_t size;
};
using Ints = Array<int32_t>;

template <class T>
std::span<const T> items_of(const Array<T>* array) {
  if (array == nullptr) return {};
  return {reinterpret_cast<const T*>(array + 1), static_cast<size_t>(array->size)};
}

struct Affine {
  Array<float>* scales;
  Ints* zero_points;
  int32_t axis;
};

/// The first two are tensors of the same subgraph.
struct Blockwise {
  int32_t scales;
  int32_t zero_points;
  int32_t block_size;
};

struct SparseLevel {
  int32_t compressed;
  int32_t extent;
  Ints* segments;
  Ints* indices;
};

struct Sparsity {
  Ints* order;
  Ints* blocked_axes;
  SparseLevel* levels;
  int32_t level_count;
};

struct Tensor {
  /// One of the values of `type`.
  static constexpr int32_t int2 = 20;

  int32_t type;
  std::byte* data;
  Ints* shape;
  float scale;
  int32_t zero_point;
  Allocation allocation;
  size_t bytes;
  const void* source;
  const char* name;
  void* delegate;
  int32_t buffer_handle;
  bool is_stale;
  bool is_variable;
  Scheme scheme;
  /// An `Affine` or a `Blockwise`.
  const void* quantization;
  const Sparsity* sparsity;
  const Ints* free_shape;
};

struct Node {
  Ints* inputs;
  Ints* outputs;
  Ints* intermediates;
  Ints* temporaries;
  void* state;
  const std::byte* options;
  const uint8_t* custom_options;
  int32_t custom_options_size;
  void* delegate;
};

struct Context;

/// Passed by value, so it has every member. An older host's ends after `version`.
struct Registration {
  void* (*create)(Context*, const char* parameters, size_t size);
  void (*destroy)(Context*, void* state);
  Status (*prepare)(Context*, Node*);
  Status (*invoke)(Context*, Node*);
  void* profiling_string;
  int32_t code;
  const char* custom_name;
  int32_t version;
  void* external;
  void* asynchronous;
  uint64_t in_place;
  /// A newer host finds zeros here for the members that it adds.
  std::array<void*, 8> unused;
};

struct Delegate {
  static constexpr int64_t allows_dynamic_tensors = 1;

  void* state;
  Status (*prepare)(Context*, Delegate*);
  void* copy_from_handle;
  void* copy_to_handle;
  void* free_handle;
  int64_t flags;
  void* opaque_builder;
};

/// What `Registration::create` is given for a delegate's node.
struct Partition {
  Delegate* delegate;
  Ints* nodes;
  Ints* inputs;
  Ints* outputs;
};

/// What a host keeps for one of its own libraries.
struct ExternalContext {
  /// The kind that LiteRT 1.1 added.
  static constexpr int32_t buffers = 4;

  int32_t kind;
  Status (*refresh)(Context*);
};

struct Context {
  size_t tensor_count;
  Status (*get_plan)(Context*, Ints** nodes);
  Tensor* tensors;
  void* owner;
  /// Takes over `shape`.
  Status (*resize)(Context*, Tensor*, Ints* shape);
  void (*report)(Context*, const char* format, ...);
  void* add_tensors;
  Status (*get_node)(Context*, int32_t index, Node**, Registration**);
  Status (*replace_nodes)(Context*, Registration, const Ints* nodes, Delegate*);
  int32_t threads;
  /// These two pass over a kind that the host doesn't know.
  ExternalContext* (*get_external)(Context*, int32_t kind);
  void (*set_external)(Context*, int32_t kind, ExternalContext*);
};

}  // namespace ulna::litert
