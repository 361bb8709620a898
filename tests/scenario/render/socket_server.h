#pragma once

#include <string>

#include "support/program.h"
#include "support/wait.h"

namespace prerenderd::test {

// A WebSocket server on loopback that sends each client one short message, a little after it connects.
class SocketServer {
 public:
  explicit SocketServer(const std::string& message) : node_({"node", "-e", kProgram, message}) {
    REQUIRE(eventually([this] { return node_.out().ends_with('\n'); }));
  }

  // As an http origin.
  std::string url() const { return "http://127.0.0.1:" + std::to_string(std::stoi(node_.out())); }

 private:
  static constexpr const char* kProgram = R"js(
    const server = require('http').createServer().on('upgrade', (request, socket) => {
      const accept = require('crypto').createHash('sha1')
        .update(request.headers['sec-websocket-key'] + '258EAFA5-E914-47DA-95CA-C5AB0DC85B11').digest('base64');
      socket.on('error', () => {}).write('HTTP/1.1 101 Switching Protocols\r\nupgrade: websocket\r\n' +
        `connection: upgrade\r\nsec-websocket-accept: ${accept}\r\n\r\n`);
      const text = Buffer.from(process.argv[1]);
      setTimeout(() => socket.write(Buffer.concat([Buffer.from([0x81, text.length]), text])), 400);
    }).listen(0, '127.0.0.1', () => console.log(String(server.address().port)));)js";

  Program node_;
};

}  // namespace prerenderd::test
