// Left alone, the kit's servers listen on every interface.
import net from "node:net";

const listen = net.Server.prototype.listen;
net.Server.prototype.listen = function (port, ...rest) {
  // With a host, `listen` would bind only later, and the kit reads the port at once.
  const bound = net._createServerHandle("127.0.0.1", Number(port), 4);
  return listen.call(this, bound, ...rest.filter((argument) => typeof argument === "function"));
};
