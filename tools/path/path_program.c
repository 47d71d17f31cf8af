// SPDX-License-Identifier: MIT
/* The program that "usrcache path" executes. */
#include "common/tool.h"

int main(int argc, char **argv)
{
	tool_name = "usrcache path";
	return finish_output(path_main(argc, argv));
}
