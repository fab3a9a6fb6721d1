// What is remembered of the accesses to each piece of shared and global memory.
//
// A page of memory has a cell for each granule, which is as large as all accesses to the page so far allow. A cell holds
// the last plain write, and a list of the accesses since: reads, strong writes, and writes that repeated its value.
#pragma once
#include "order.h"

namespace emulator {

struct Cell {
  // What its list may have, and whether anything has written it.
  enum Summary : u32 { WEAK_READS = 1, STRONG_WRITES = 2, NARROW_SCOPES = 4, REPEATS = 8, OUTSIDERS = 16, WRITTEN = 32 };
  Stamp write, latest;
  u32 earlier;  // The list's next node.
  u32 summary : 6, grown : 26;
};

struct TooMuchShadow {};

class Shadow {
  static constexpr int PAGE_BITS = 10, WIDEST_BITS = 4, RECENT = 512;
  static constexpr u64 PAGE = 1 << PAGE_BITS;

  struct Node {
    Stamp stamp;
    u32 next;
  };
  struct Page {
    int granule_bits = WIDEST_BITS;
    std::vector<Cell> cells;
  };

  u64 limit;
  std::unordered_map<u64, Page> pages;
  std::array<std::pair<u64, Page*>, RECENT> recent = {};
  std::vector<Node> nodes = {{}};
  u32 free_nodes = 0;
  u64 bytes = 0;

 public:
  static constexpr u64 ALIGNMENT = PAGE;

  explicit Shadow(u64 max_bytes) : limit(max_bytes) {}

  // Calls `visit(cell, first byte, size)` for each cell of some bytes.
  template <class Visit> [[gnu::always_inline]] void each_cell(const u8* data, u64 size, Visit visit) {
    for (u64 at = u64(data), end = at + size; at < end;) {
      Page& page = page_at(at >> PAGE_BITS, at | end);
      const u64 granule = u64(1) << page.granule_bits, stop = std::min(end, (at | (PAGE - 1)) + 1);
      for (Cell* cell = &page.cells[at % PAGE >> page.granule_bits]; at < stop; at += granule) visit(*cell++, reinterpret_cast<const u8*>(at), granule);
    }
  }

  // Calls `visit` with each stamp of a cell's list.
  template <class Visit> void each_stamp(const Cell& cell, Visit visit) const {
    if (cell.latest.agent) visit(cell.latest);
    for (u32 node = cell.earlier; node; node = nodes[node].next) visit(nodes[node].stamp);
  }

  void clear_list(Cell& cell) {
    if (cell.earlier) free_from(std::exchange(cell.earlier, 0));
    cell.latest.agent = cell.grown = 0;
    cell.summary &= Cell::WRITTEN;
  }

  void push(Cell& cell, const Stamp& stamp) {
    if (cell.latest.agent) {
      cell.earlier = new_node(cell.latest, cell.earlier);
      if (++cell.grown >= 64 && std::has_single_bit(u32(cell.grown))) thin_out(cell);
    }
    cell.latest = stamp;
  }

  // For a block's shared memory, when the next block gets it.
  void forget(const u8* data, u64 size) {
    for (u64 number = u64(data) >> PAGE_BITS; number << PAGE_BITS < u64(data) + size; number++) {
      const auto found = pages.find(number);
      if (found == pages.end()) continue;
      for (Cell& cell : found->second.cells)
        if (cell.earlier) free_from(cell.earlier);
      std::ranges::fill(found->second.cells, Cell());
    }
  }

  void account(i64 more) {
    if ((bytes += more) > limit) throw TooMuchShadow();
  }

 private:
  [[gnu::always_inline]] Page& page_at(u64 number, u64 edges) {
    auto& [known, page] = recent[number % RECENT];
    if (known != number || edges & low_bits(page->granule_bits)) [[unlikely]]
      known = number, page = &prepared(number, std::min(std::countr_zero(edges), WIDEST_BITS));
    return *page;
  }

  [[gnu::noinline]] Page& prepared(u64 number, int granule_bits) {
    Page& page = pages[number];
    if (!page.cells.empty() && page.granule_bits <= granule_bits) return page;
    account(((PAGE >> granule_bits) - page.cells.size()) * sizeof(Cell));
    std::vector<Cell> cells(PAGE >> granule_bits);
    for (size_t i = 0; i < cells.size() && !page.cells.empty(); i++) {
      cells[i] = page.cells[i >> (page.granule_bits - granule_bits)];
      if (i & low_bits(page.granule_bits - granule_bits)) cells[i].earlier = copy_of(cells[i].earlier);
    }
    return page = {granule_bits, std::move(cells)};
  }

  u32 new_node(const Stamp& stamp, u32 next) {
    u32 node = free_nodes;
    if (node) free_nodes = nodes[node].next;
    else account(2 * sizeof(Node)), node = nodes.size(), nodes.emplace_back();
    nodes[node] = {stamp, next};
    return node;
  }

  void free_from(u32 first) {
    u32 last = first;
    while (nodes[last].next) last = nodes[last].next;
    nodes[last].next = std::exchange(free_nodes, first);
  }

  u32 list_of(const std::vector<Stamp>& stamps) {
    u32 first = 0;
    for (auto it = stamps.rbegin(); it != stamps.rend(); it++) first = new_node(*it, first);
    return first;
  }

  u32 copy_of(u32 node) {
    std::vector<Stamp> stamps;
    for (; node; node = nodes[node].next) stamps.push_back(nodes[node].stamp);
    return list_of(stamps);
  }

  // Keeps each thread's latest access of each kind. Whatever is ordered after that is ordered after its earlier ones.
  [[gnu::noinline]] void thin_out(Cell& cell) {
    std::unordered_map<u64, Lanes> covered;
    std::vector<Stamp> kept;
    for (u32 node = cell.earlier; node; node = nodes[node].next) {
      Stamp it = nodes[node].stamp;
      Lanes& later = covered[u64(it.agent) << 32 | it.warp << 6 | it.kind];
      it.lanes &= ~std::exchange(later, later | it.lanes);
      if (it.lanes) kept.push_back(it);
    }
    free_from(cell.earlier);
    cell.earlier = list_of(kept);
    if (2 * kept.size() < cell.grown) cell.grown = kept.size();
  }
};

}  // namespace emulator
