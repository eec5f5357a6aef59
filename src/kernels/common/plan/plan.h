// A plan is the list of launches that computes one call. It is a pure function of the tensors' layouts, the
// arguments and the device's limits, in plain C++. Python compiles the kernels that it names, and an export has them
// compiled ahead.
#ifndef STRIDE_BY_STRIDE_COMMON_PLAN_PLAN_H
#define STRIDE_BY_STRIDE_COMMON_PLAN_PLAN_H

#include <charconv>
#include <cstring>
#include <string>
#include <string_view>
#include <unordered_map>

#include "operand.h"

namespace stride_by_stride::plans {

// The kernels that an export has compiled, by their names with template arguments.
using CompiledKernels = std::unordered_map<std::string, const void*>;

// What a plan may know besides the call.
struct Target {
  int multiprocessors = 0;                    // the GPU's streaming multiprocessors
  int shared_bytes = 0;                       // the most shared memory that one block can ask for
  const CompiledKernels* compiled = nullptr;  // null if any kernel can be compiled when it is needed
  bool ignores_suits = false;                 // whether a method is wanted wherever it fits
  bool has_scratch = true;                    // false if an export was called without any
};

// What every op's problem has. Its constructor checks the call, and sets `error` if it is not valid.
struct Problem {
  Target target;
  const char* error = nullptr;
  bool is_empty = false;
};

// A C++ template with its arguments, such as "Max<float, 4>". Every call spells a few, so it stays off the heap.
class Spelling {
 public:
  template <class... Arguments> explicit Spelling(const char* name, const Arguments&... arguments) {
    append(name);
    const char* separator = "<";
    ((append(separator), append(arguments), separator = ", "), ...);
    append(">");
  }
  operator std::string() const { return {text, size}; }

 private:
  char text[256];  // The longest kernel's name has under 200.
  size_t size = 0;

  void append(std::string_view part) { size += part.copy(text + size, sizeof text - size); }
  void append(const char* part) { append(std::string_view(part)); }
  void append(const Spelling& part) { append(std::string_view(part.text, part.size)); }
  void append(bool flag) { append(flag ? "true" : "false"); }
  void append(int number) { append(i64(number)); }
  void append(i64 number) { size = std::to_chars(text + size, text + sizeof text, number).ptr - text; }
};

template <class... Arguments> Spelling spell(const char* name, const Arguments&... arguments) {
  return Spelling(name, arguments...);
}

// The integer types in which a kernel may compute coordinates. The narrow one is faster.
inline constexpr const char* index_types[] = {"int", "i64"};
inline const char* index_type(double largest) { return index_types[largest > double(largest_int)]; }

struct Kernel {
  const char* source;    // its file, under kernels/
  std::string instance;  // its name with its template arguments
};
using Kernels = std::vector<Kernel>;

struct Launch {
  Kernel kernel;
  int grid, block, shared_bytes;
  std::vector<u64> params;  // the bytes of the kernel's own parameter struct
};

// Launches that run in order and share one scratch buffer, which starts out holding garbage.
// To learn how much scratch a call needs, plan it with none and read `scratch_bytes`.
struct Plan {
  static constexpr int usual_threads = 256, scratch_alignment = 256;
  u64 scratch = 0;  // its address
  i64 scratch_bytes = 0;
  std::vector<Launch> launches;

  explicit Plan(u64 scratch_address = 0) : scratch(scratch_address) {}

  template <class T = Any> T* take_scratch(i64 bytes) {
    const i64 start = round_up(scratch_bytes, scratch_alignment);
    scratch_bytes = start + bytes;
    return reinterpret_cast<T*>(scratch + start);
  }

  // Every kernel loops over its blocks' work, so a grid that is too large is cut short.
  template <class Params> void launch(Kernel kernel, i64 blocks, i64 threads, i64 shared_bytes, const Params& params) {
    static_assert(sizeof(Params) % sizeof(u64) == 0);
    std::vector<u64> words(sizeof(Params) / sizeof(u64));
    std::memcpy(words.data(), &params, sizeof(Params));
    launches.push_back(
        {std::move(kernel), int(std::min(blocks, largest_int)), int(threads), int(shared_bytes), std::move(words)});
  }

  // Launches one thread for each of `items`.
  template <class Params> void for_each(Kernel kernel, i64 items, const Params& params) {
    launch(std::move(kernel), ceil_div(items, usual_threads), usual_threads, 0, params);
  }
};

// One way to compute an op whose problem is P. Each plan file defines a struct with these members, all static.
template <class P> struct Method {
  const char* name;
  bool (*fits)(const P&);         // the kernel's limits: it is right wherever this holds
  bool (*suits)(const P&);        // its regime: where it is also the best one
  void (*plan)(const P&, Plan&);  // how it is launched
  Kernels (*variants)(const P&);  // all that `plan` can name for these element types, which an export compiles
};
template <class P> using Methods = std::vector<Method<P>>;

// The defaults of a method.
struct Anywhere {
  template <class P> static bool fits(const P&) { return true; }
  template <class P> static bool suits(const P&) { return true; }
};

template <class P, class... Structs> Methods<P> methods() {
  return {{Structs::name, Structs::fits, Structs::suits, Structs::plan, Structs::variants}...};
}

// Returns the first method that fits and suits the problem. An export may hold only some of an op's methods, so
// failing that it returns the first that fits, and failing that null.
template <class P> const Method<P>* choose(const Methods<P>& candidates, const P& problem) {
  for (const Method<P>& method : candidates)
    if (method.fits(problem) && (problem.target.ignores_suits || method.suits(problem))) return &method;
  for (const Method<P>& method : candidates)
    if (method.fits(problem)) return &method;
  return nullptr;
}

}  // namespace stride_by_stride::plans
#endif
