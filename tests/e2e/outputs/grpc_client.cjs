// Calls a target for ever with stock grpc-js. Its argument and its output are those of grpc_peer.py's client.
const grpc = require("@grpc/grpc-js");

require("@grpc/grpc-js-xds").register();

const dial = (target) => new grpc.Client(target, grpc.credentials.createInsecure());
const [client, ...others] = process.argv[2].split(",").map(dial);
for (const other of others) {
  other.getChannel().getConnectivityState(true);
}
const same = (bytes) => bytes;

function call() {
  const options = { deadline: Date.now() + 60_000 };
  client.makeUnaryRequest("/test.Backend/Who", same, same, Buffer.alloc(0), options, (error, name) => {
    const line = error ? { error: grpc.status[error.code], details: error.details } : { backend: name.toString() };
    console.log(JSON.stringify(line));
    setTimeout(call, 10);
  });
}

call();
