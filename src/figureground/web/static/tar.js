// Packs a video's frames as one upload. The result refers to the files, and does not load them into memory.

const BLOCK_SIZE = 512;
const encoder = new TextEncoder();

// Returns the parts of one GNU tar member: its header, its content and the padding to a whole block.
function createMember(name, content, typeFlag) {
  const header = new Uint8Array(BLOCK_SIZE);
  const writeField = (offset, text) => encoder.encodeInto(text, header.subarray(offset));
  encoder.encodeInto(name, header.subarray(0, 100));
  writeField(124, content.size.toString(8).padStart(11, "0"));
  writeField(148, `${" ".repeat(8)}${typeFlag}`); // The checksum counts its own field as spaces.
  writeField(257, "ustar  ");
  writeField(148, `${header.reduce((sum, byte) => sum + byte, 0).toString(8).padStart(6, "0")}\0`);
  return [header, content, new Uint8Array((BLOCK_SIZE - (content.size % BLOCK_SIZE)) % BLOCK_SIZE)];
}

// `entries` are [name, File] pairs. Each file follows a long-name member, so that its name has no length limit.
export function createTarFile(fileName, entries) {
  const parts = entries.flatMap(([name, file]) => [...createMember("././@LongLink", new Blob([`${name}\0`]), "L"), ...createMember(name, file, "0")]);
  return new File([...parts, new Uint8Array(2 * BLOCK_SIZE)], fileName);
}
