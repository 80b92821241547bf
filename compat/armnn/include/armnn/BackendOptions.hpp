#pragma once

#include <initializer_list>

#include <armnn/Types.hpp>

// NOLINTBEGIN(readability-identifier-naming, performance-*): Arm NN sets these signatures.
namespace armnn {

class BackendOptions {
 public:
  class Var {
   public:
    explicit Var(bool value) : type_(Type::truth), number_(value ? 1 : 0) {}
    explicit Var(int value) : type_(Type::integer), number_(value) {}
    explicit Var(unsigned value) : type_(Type::count), number_(value) {}
    explicit Var(float value) : type_(Type::real), number_(value) {}
    explicit Var(std::string value) : type_(Type::words), words_(std::move(value)) {}
    explicit Var(const char* value) : Var(std::string(value)) {}

    bool IsBool() const { return type_ == Type::truth; }
    bool IsInt() const { return type_ == Type::integer; }
    bool IsUnsignedInt() const { return type_ == Type::count; }
    bool IsFloat() const { return type_ == Type::real; }
    bool IsString() const { return type_ == Type::words; }
    bool AsBool() const { return as(Type::truth).number_ != 0; }
    int AsInt() const { return static_cast<int>(as(Type::integer).number_); }
    unsigned AsUnsignedInt() const { return static_cast<unsigned>(as(Type::count).number_); }
    float AsFloat() const { return static_cast<float>(as(Type::real).number_); }
    std::string AsString() const { return as(Type::words).words_; }
    std::string ToString() const {
      if (IsString()) return words_;
      if (IsBool()) return AsBool() ? "true" : "false";
      return IsFloat() ? std::to_string(number_) : std::to_string(static_cast<int64_t>(number_));
    }

   private:
    enum class Type { truth, integer, count, real, words };

    const Var& as(Type type) const {
      if (type != type_) throw InvalidArgumentException("its value is of another type");
      return *this;
    }

    Type type_;
    double number_ = 0;
    std::string words_;
  };

  class BackendOption {
   public:
    template <class T>
    BackendOption(std::string name, T value) : name_(std::move(name)), value_(std::move(value)) {}

    const std::string& GetName() const { return name_; }
    const Var& GetValue() const { return value_; }

   private:
    std::string name_;
    Var value_;
  };

  explicit BackendOptions(BackendId backend) : backend_(std::move(backend)) {}
  BackendOptions(BackendId backend, std::initializer_list<BackendOption> options)
      : backend_(std::move(backend)), options_(options) {}

  void AddOption(BackendOption option) { options_.push_back(std::move(option)); }
  const BackendId& GetBackendId() const noexcept { return backend_; }
  size_t GetOptionCount() const noexcept { return options_.size(); }
  const BackendOption& GetOption(size_t index) const { return options_.at(index); }

 private:
  BackendId backend_;
  std::vector<BackendOption> options_;
};

using ModelOptions = std::vector<BackendOptions>;
using NetworkOptions = std::vector<BackendOptions>;

}  // namespace armnn
// NOLINTEND(readability-identifier-naming, performance-*)
