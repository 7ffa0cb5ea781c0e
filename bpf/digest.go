package bpf

import (
	"crypto/rand"
	"encoding/binary"

	"github.com/dchest/siphash"
)

// hashKey is a SipHash key. It never reaches the run, which therefore cannot search for two command
// lines with the same digest.
type hashKey [2]uint64

func newHashKey() hashKey {
	var key [16]byte
	rand.Read(key[:])
	return hashKey{binary.LittleEndian.Uint64(key[:]), binary.LittleEndian.Uint64(key[8:])}
}

// sum is SipHash-2-4, which trace.bpf.c computes too.
func (k hashKey) sum(message []byte) uint64 { return siphash.Hash(k[0], k[1], message) }

// digest hashes words as the kernel lays them out, each ending in a NUL.
func (k hashKey) digest(words ...string) (size uint32, digest uint64) {
	length := len(words)
	for _, word := range words {
		length += len(word)
	}
	message := make([]byte, 0, length)
	for _, word := range words {
		message = append(append(message, word...), 0)
	}
	return uint32(len(message)), k.sum(message)
}

func newVerdict(key hashKey, filename string, argv []string) traceVerdict {
	if len(argv) == 0 {
		argv = []string{""} // as the kernel makes it
	}
	verdict := traceVerdict{Key: key}
	_, verdict.PathDigest = key.digest(filename)
	verdict.FirstLen, verdict.FirstDigest = key.digest(argv[0])
	verdict.RestLen, verdict.RestDigest = key.digest(argv[1:]...)
	return verdict
}
