// Operators as the reductions and scans see them. A fold has, beyond what warp.cuh asks of an operator:
//
//   lift(item, index)      the state of one item
//   seed()                 the state with which a segment starts
//   finish(state, start)   the result, for a segment that starts at this index
//
// Each is built on a struct that operators.py writes, which holds the caller's expressions and run-time values.
#pragma once
#include "warp.cuh"

namespace wk {

template <class T> WK_DEVICE bool is_nan(T x) { return x != x; }

// A named operator. These all commute, and have an identity.
template <class User> struct NamedFold : User {
  using In = typename User::wk_In;
  using Out = typename User::wk_Out;
  using State = typename User::wk_Value;
  enum { COMMUTES = true };

  WK_DEVICE State identity() const { return this->wk_identity; }
  WK_DEVICE State seed() const { return this->wk_init; }
  WK_DEVICE State lift(const In& item, i64) const { return this->wk_map(item); }
  WK_DEVICE State combine(State a, State b) const { return this->wk_op(a, b); }
  WK_DEVICE Out finish(State state, i64) const { return this->wk_finish(state); }
};

// An expression has no identity that we know of, so "nothing yet" serves as one.
template <class User> struct ExpressionFold : User {
  using In = typename User::wk_In;
  using Out = typename User::wk_Out;
  struct State {
    typename User::wk_Value value;
    int present;
  };
  enum { COMMUTES = false };

  WK_DEVICE State identity() const { return {this->wk_init, false}; }
  WK_DEVICE State seed() const { return {this->wk_init, this->wk_has_init}; }
  WK_DEVICE State lift(const In& item, i64) const { return {this->wk_map(item), true}; }
  WK_DEVICE State combine(State a, const State& b) const {
    if (b.present) a = {a.present ? this->wk_op(a.value, b.value) : b.value, true};
    return a;
  }
  WK_DEVICE Out finish(const State& state, i64) const { return this->wk_finish(state.value); }
};

// The first index of the best item, or -1 if there is none. wk_beats(a, b) tells whether a is strictly better.
template <class User, class Index = i64> struct IndexFold : User {
  using In = typename User::wk_In;
  using Out = Index;
  struct State {
    typename User::wk_Value value;
    u64 index;
  };
  enum { COMMUTES = true };

  WK_DEVICE State identity() const { return {this->wk_identity, ~u64(0)}; }
  WK_DEVICE State seed() const { return identity(); }
  WK_DEVICE State lift(const In& item, i64 index) const { return {this->wk_map(item), u64(index)}; }
  WK_DEVICE State combine(State a, State b) const {
    const bool later = this->wk_beats(b.value, a.value) || (!this->wk_beats(a.value, b.value) && b.index < a.index);
    return {later ? b.value : a.value, later ? b.index : a.index};
  }
  WK_DEVICE Out finish(State state, i64 start) const { return Out(~state.index ? i64(state.index) - start : -1); }
};

template <class> constexpr bool FINDS_INDEX = false;
template <class User, class Index> constexpr bool FINDS_INDEX<IndexFold<User, Index>> = true;

// The same fold, over states that an earlier kernel has left.
template <class Fold> struct OfStates : Fold {
  using In = typename Fold::State;
  WK_DEVICE In lift(const In& state, i64) const { return state; }
};

template <class> constexpr bool IS_OF_STATES = false;
template <class Fold> constexpr bool IS_OF_STATES<OfStates<Fold>> = true;

// The operator on runs of items that may hold a segment's start, after which nothing earlier counts.
template <class Fold> struct Segmented {
  struct State {
    typename Fold::State value;
    int starts;
  };
  const Fold& fold;

  WK_DEVICE State identity() const { return {fold.identity(), false}; }
  WK_DEVICE State combine(const State& a, State b) const {
    if (!b.starts) b = {fold.combine(a.value, b.value), a.starts};
    return b;
  }
};

}  // namespace wk
