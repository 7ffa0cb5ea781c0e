package bpf

import (
	"encoding/binary"
	"math/bits"
)

const blockSize = int(traceLimitLIMIT_BLOCK)

// digester is the twin of digest in trace.bpf.c. Its state starts secret and never leaves the
// supervisor, so a run cannot search for two command lines that agree.
type digester [4]uint64

// add takes words as the kernel lays them out, each ending in a NUL, and pads the last block.
func (v *digester) add(words ...string) (size uint32, digest uint64) {
	var block [blockSize]byte
	filled := 0
	for _, word := range words {
		size += uint32(len(word)) + 1
		for _, part := range [...]string{word, "\x00"} {
			for part != "" {
				n := copy(block[filled:], part)
				if part, filled = part[n:], filled+n; filled == blockSize {
					v.absorb(&block)
					filled = 0
				}
			}
		}
	}
	if filled > 0 {
		clear(block[filled:])
		v.absorb(&block)
	}
	return size, v[0] ^ v[1] ^ v[2] ^ v[3]
}

func (v *digester) absorb(block *[blockSize]byte) {
	a, b, c, d := v[0], v[1], v[2], v[3]
	for i := 0; i < blockSize; i += 8 {
		word := binary.LittleEndian.Uint64(block[i:])
		d ^= word
		a += b
		b, a = bits.RotateLeft64(b, 13)^a, bits.RotateLeft64(a, 32)
		c += d
		d = bits.RotateLeft64(d, 16) ^ c
		a += d
		d = bits.RotateLeft64(d, 21) ^ a
		c += b
		b, c = bits.RotateLeft64(b, 17)^c, bits.RotateLeft64(c, 32)
		a ^= word
	}
	*v = digester{a, b, c, d}
}

func newVerdict(key [4]uint64, filename string, argv []string) traceVerdict {
	if len(argv) == 0 {
		argv = []string{""} // as the kernel makes it
	}
	verdict, state := traceVerdict{Key: key}, digester(key)
	state.add(filename)
	verdict.RestLen, verdict.RestDigest = state.add(argv[1:]...)
	verdict.FirstLen, verdict.WholeDigest = state.add(argv[0])
	return verdict
}
