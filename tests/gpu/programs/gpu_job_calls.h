// A part of gpu_job.c: the other ways of passing a buffer to MPI, between ranks 0 and 1. Each
// message has 64 bytes and a tag of its own.
#pragma once

static void SendEveryWay(struct Buffer buffer, MPI_Datatype absolute) {
  MPI_Request request;
  MPI_Isend(buffer.at, 64, MPI_BYTE, 1, 1, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Send_init(buffer.at, 64, MPI_BYTE, 1, 2, WORLD, &request);
  for (int i = 0; i < 3; ++i) {
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  MPI_Request_free(&request);
  MPI_Ssend(buffer.at, 64, MPI_BYTE, 1, 3, WORLD);
  // Open MPI takes MPI_BOTTOM for host memory.
  if (buffer.memory != kDeviceMemory) MPI_Send(MPI_BOTTOM, 1, absolute, 1, 4, WORLD);
  // Neither of these is a message.
  MPI_Send(buffer.at, 64, MPI_BYTE, MPI_PROC_NULL, 5, WORLD);
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  Require(MPI_Send(buffer.at, -1, MPI_BYTE, 1, 1, WORLD) != MPI_SUCCESS, "a bad send succeeded");
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static void ReceiveEveryWay(struct Buffer buffer, MPI_Datatype absolute) {
  MPI_Request request;
  MPI_Irecv(buffer.at, 64, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Recv_init(buffer.at, 64, MPI_BYTE, 0, 2, WORLD, &request);
  for (int i = 0; i < 3; ++i) {
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  MPI_Request_free(&request);
  MPI_Message message;
  MPI_Mprobe(0, 3, WORLD, &message, MPI_STATUS_IGNORE);
  MPI_Mrecv(buffer.at, 64, MPI_BYTE, &message, MPI_STATUS_IGNORE);
  if (buffer.memory != kDeviceMemory)
    MPI_Recv(MPI_BOTTOM, 1, absolute, 0, 4, WORLD, MPI_STATUS_IGNORE);
  MPI_Irecv(buffer.at, 64, MPI_BYTE, 0, 6, WORLD, &request);
  MPI_Cancel(&request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void Calls(void) {
  const struct Buffer buffer = Allocate(words[0], 128);
  Fill(buffer, 0);
  MPI_Aint address;
  MPI_Datatype absolute;
  MPI_Get_address(buffer.at, &address);
  MPI_Type_create_hindexed_block(1, 64, &address, MPI_BYTE, &absolute);
  MPI_Type_commit(&absolute);
  (rank == 0 ? SendEveryWay : ReceiveEveryWay)(buffer, absolute);
  MPI_Type_free(&absolute);

  MPI_Bcast(buffer.at, 64, MPI_BYTE, 0, WORLD);
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, buffer.at, 64, MPI_BYTE, WORLD);
  // Only at the root does the second buffer mean anything.
  MPI_Gather(own, 64, MPI_BYTE, buffer.at, 64, MPI_BYTE, 0, WORLD);
}

static void Window(void) {
  const struct Buffer exposed = Allocate(words[0], 4096), origin = Allocate(words[0], 64);
  MPI_Win window;
  MPI_Win_create(exposed.at, exposed.bytes, 1, MPI_INFO_NULL, WORLD, &window);
  MPI_Win_fence(0, window);
  if (rank == 0) MPI_Put(origin.at, 64, MPI_BYTE, 1, 0, 64, MPI_BYTE, window);
  MPI_Win_fence(0, window);
  MPI_Win_free(&window);
}
