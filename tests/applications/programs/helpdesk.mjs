// What the Node programs share: a shop's handbook, its customers' questions, and options from the command line.
const lines = (length, line) => Array.from({ length }, (_, number) => line(number + 1));
const historyOf = (order) => lines(24, (day) => `On day ${day}, order ${order} was scanned at a depot.`).join(" ");

export const handbook = lines(250, (n) => `Rule ${n}: answer questions about shelf ${n} politely.`).join("\n");
export const questions = lines(16, (order) => `Where is order ${order}? The tracking page says: ${historyOf(order)}`);

// The members that the command line has for `owner`, each as in `Memory:lastMessages: 5`.
export function options(owner) {
  const given = process.argv.filter((argument) => argument.startsWith(`${owner}:`));
  return eval(`({${given.map((argument) => argument.slice(owner.length + 1))}})`);
}
