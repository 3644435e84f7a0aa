package amdisa

import (
	"encoding/binary"
	"math/rand/v2"
)

// Samples gives, for each opcode of a decoder, encodings whose free bits are random.
// Every other one has few of them set, as real code does.
func Samples(d *Decoder, random *rand.Rand, each int) (encodings [][]byte) {
	for i := range opcodes {
		o, f := &opcodes[i], &forms[opcodes[i].form]
		for n := 0; n < each && processorSets[o.processors]>>d.processor.bit&1 != 0; n++ {
			noise := func() uint64 {
				if (i+n)%2 == 0 {
					return random.Uint64() & random.Uint64()
				}
				return random.Uint64()
			}
			encoding := binary.LittleEndian.AppendUint64(nil, o.value|noise()&^f.mask)
			encoding = binary.LittleEndian.AppendUint64(encoding, f.tail|noise()&^f.tailMask)
			encodings = append(encodings, binary.LittleEndian.AppendUint32(encoding, uint32(noise())))
		}
	}
	return encodings
}
