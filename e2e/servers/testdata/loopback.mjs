// server-everything listens on every interface and has no option against it.
// Loaded ahead of it with `node --import`, this keeps it on loopback.
import { Server } from "node:net";

const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  this.once("listening", () => {
    const bound = this.address();
    console.error(`bound to ${bound.address}:${bound.port}`);
  });
  return listen.call(this, Number(port), "127.0.0.1", ...rest);
};
