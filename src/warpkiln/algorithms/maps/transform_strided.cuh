// A transform of arrays with any strides, as a job for walk.cuh. A thread reads all its items before it writes.
#pragma once
#include "collectives/walk.cuh"

namespace wk {

// map.wk_apply() takes an item of each result, to fill in, and then one of each input.
template <class Map> struct Transform {
  Map map;

  template <class... Runs> WK_DEVICE void operator()(const Runs&... runs) const {
    [&](auto... held) {
#pragma unroll
      for (int i = 0; i < (Runs::COUNT + ...) / int(sizeof...(Runs)); i++) map.wk_apply(held[i]...);
      (finish(runs, held), ...);
    }(start(runs)...);
  }

 private:
  template <class T, int PACK, int PACKS> static WK_DEVICE auto start(const Run<const T, PACK, PACKS>& input) { return input.load(); }
  template <class Result> static WK_DEVICE typename Result::Held start(const Result&) { return {}; }

  template <class T, int PACK, int PACKS, class Held> static WK_DEVICE void finish(const Run<const T, PACK, PACKS>&, const Held&) {}
  template <class Result, class Held> static WK_DEVICE void finish(const Result& result, const Held& held) { result.store(held); }
};

}  // namespace wk
