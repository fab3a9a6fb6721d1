"""Runs instructions that work on a thread's own operands, many to a kernel."""

from typing import NamedTuple

import numpy as np

import warpkiln as wk

from . import operands
from .operands import COUNT
from .ptx import HEADER, expand

BLOCK = 128
# Each thread has 16 bytes of its own in each space.
START = f"""{HEADER}
.visible .entry k(.param .u64 p0, .param .u64 p1, .param .u64 p2) {{
.reg .b64 in, out, global, shared, local, wide;
.reg .b32 t, lane, word;
.reg .pred p;
.shared .align 16 .b8 tile[{16 * BLOCK}];
.local .align 16 .b8 stack[16];
ld.param.u64 in, [p0]; ld.param.u64 out, [p1]; ld.param.u64 global, [p2];
cvta.to.global.u64 in, in; cvta.to.global.u64 out, out; cvta.to.global.u64 global, global;
mov.u32 t, %tid.x; mov.u32 lane, %laneid; mov.u32 word, %ctaid.x;
mov.u64 shared, tile; mad.wide.u32 shared, t, 16, shared; mov.u64 local, stack;
mad.lo.u32 t, word, {BLOCK}, t;
mad.wide.u32 in, t, 8, in; mad.wide.u32 out, t, 8, out; mad.wide.u32 global, t, 16, global;
"""


class Form(NamedTuple):
    name: str
    results: list[str]
    sources: list[str]
    code: str
    """It reads the registers a, b, c and x, and writes d and e."""

    def operands(self):
        if len(self.sources) == 1:
            return [operands.lone_column(self.sources[0])]
        return [operands.column(kind, i) for i, kind in enumerate(self.sources)]


def forms(patterns, signature, code=None, note=""):
    """`signature` gives the types, as in "pred = T T". T is the opcode's last, and W twice as wide.

    In `code`, OP is the opcode and BITS the width of T.
    """
    found = []
    for opcode in expand(patterns):
        last = opcode.rsplit(".", 1)[-1]
        bits = operands.width(last) if "T" in signature or "BITS" in (code or "") else 0
        typed = signature.replace("T", last).replace("W", f"b{2 * bits}")
        results, sources = (side.split() for side in typed.split("="))
        text = code or f"OP {'|'.join('de'[: len(results)])}, {', '.join('abcx'[: len(sources)])};"
        text = text.replace("OP", opcode).replace("BITS", str(bits))
        found.append(Form(f"{opcode} {note}".strip(), results, sources, text))
    return found


def register_bits(kind):
    return max(operands.width(kind), 16)


class Batch(NamedTuple):
    name: str
    forms: list[Form]

    @property
    def names(self):
        return [it.name for it in self.forms]

    def source(self):
        lines, read, written = [START], 0, 0
        for form in self.forms:
            lines.append("{")
            for name, kind in [*zip("abcx", form.sources, strict=False), *zip("de", form.results, strict=False)]:
                lines.append(f".reg .{'pred' if kind == 'pred' else f'b{register_bits(kind)}'} {name};")
            for name, kind in zip("abcx", form.sources, strict=False):
                place, read = f"[in+{read}]", read + 8 * COUNT
                plain = f"ld.global.b{register_bits(kind)} {name}, {place};"
                lines.append(f"ld.global.b32 word, {place}; setp.ne.b32 {name}, word, 0;" if kind == "pred" else plain)
            lines.append(form.code)
            for name, kind in zip("de", form.results, strict=False):
                place, written = f"[out+{written}]", written + 8 * COUNT
                plain = f"st.global.b{register_bits(kind)} {place}, {name};"
                lines.append(f"selp.b32 word, 1, 0, {name}; st.global.b32 {place}, word;" if kind == "pred" else plain)
            lines.append("}")
        return "\n".join([*lines, "ret;\n}\n"])

    def kernel(self):
        return wk.Module(self.source()).kernel("k(const void*, void*, void*)")

    def run(self):
        """Each form's results, by its name, with a row for each."""
        columns = [np.zeros(COUNT, np.uint64)] if not any(it.sources for it in self.forms) else []
        columns += [column for it in self.forms for column in it.operands()]
        out = wk.asarray(np.zeros((sum(len(it.results) for it in self.forms), COUNT), np.uint64))
        scratch = wk.asarray(np.zeros(2 * COUNT, np.uint64))
        self.kernel().launch(wk.asarray(np.stack(columns)), out, scratch, grid=COUNT // BLOCK, block=BLOCK)
        rows = iter(out.numpy())
        return {
            it.name: np.stack([next(rows) for _ in it.results]).astype(f"u{max(map(register_bits, it.results)) // 8}")
            for it in self.forms
        }


def batches(name, all_forms, size=100):
    return [Batch(f"{name} {at // size}", all_forms[at : at + size]) for at in range(0, len(all_forms), size)]
